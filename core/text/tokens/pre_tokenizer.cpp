#include "core/text/tokens/pre_tokenizer.hpp"

#include <algorithm>
#include <cstring>
#include <string>

#include "core/base/utf8.hpp"
#include "core/text/tokens/vocabulary.hpp"

namespace engine {
namespace {

/// Whether a stretch of text goes into the same piece as the stretch before it.
bool continues_piece(Delimiter rule, bool after_delimiter, bool is_delimiter) {
  if (rule == Delimiter::merged_with_previous) return is_delimiter && !after_delimiter;
  if (rule == Delimiter::merged_with_next) return after_delimiter && !is_delimiter;
  return rule == Delimiter::contiguous && after_delimiter == is_delimiter;
}

void split(std::string_view text, const Pattern& pattern, Delimiter rule, bool invert,
           const PreTokenizer::Visit& emit) {
  TextSpan piece;
  bool after_delimiter = false;
  const auto finish_piece = [&] {
    if (piece.begin < piece.end) emit(text.substr(piece.begin, piece.end - piece.begin));
    piece.begin = piece.end;
  };
  const auto take_until = [&](size_t end, bool is_delimiter) {
    if (end == piece.end) return;
    if (!continues_piece(rule, after_delimiter, is_delimiter)) finish_piece();
    piece.end = end;
    if (is_delimiter && rule == Delimiter::removed) piece.begin = end;
    after_delimiter = is_delimiter;
  };
  pattern.for_each_match(text, [&](TextSpan match) {
    take_until(match.begin, invert);
    take_until(match.end, !invert);
  });
  take_until(text.size(), invert);
  finish_piece();
}

}  // namespace

void PreTokenizer::add_split(Pattern pattern, Delimiter delimiter, bool invert) {
  steps_.emplace_back([=, pattern = std::move(pattern)](std::string_view piece, bool, const Visit& emit) {
    split(piece, pattern, delimiter, invert, emit);
  });
}

void PreTokenizer::add_bert_split() {
  // Every sign of ASCII counts as punctuation.
  add_split(Pattern::regular(R"([^\s!-/:-@\x5B-\x60{-~\p{P}]+|\S)"), Delimiter::removed, true);
}

void PreTokenizer::add_leading_space() {
  steps_.emplace_back([](std::string_view piece, bool, const Visit& emit) {
    emit(std::string(piece.starts_with(' ') ? "" : " ").append(piece));
  });
}

void PreTokenizer::add_space_marks(MarkPieces prefixed) {
  steps_.emplace_back([prefixed](std::string_view piece, bool starts_text, const Visit& emit) {
    const bool wanted = prefixed == MarkPieces::always || (prefixed == MarkPieces::first && starts_text);
    std::string marked(wanted && !piece.starts_with(' ') && !piece.starts_with(space_mark) ? space_mark : "");
    size_t size = marked.size();
    marked.resize(size + piece.size() + (std::ranges::count(piece, ' ') + 1) * (space_mark.size() - 1));
    char* out = marked.data();
    for (const char byte : piece) {
      // Writing the mark every time spares a branch that would be mispredicted once a word.
      std::memcpy(out + size, space_mark.data(), space_mark.size());
      out[size] = byte == ' ' ? space_mark[0] : byte;
      size += byte == ' ' ? space_mark.size() : 1;
    }
    marked.resize(size);
    emit(marked);
  });
}

void PreTokenizer::add_cuts_outside(const BytePairs& joined) {
  steps_.emplace_back([joined](std::string_view piece, bool, const Visit& emit) {
    size_t begin = 0;
    for (size_t end = 1; end < piece.size(); ++end) {
      if (joined[byte_pair(piece[end - 1], piece[end])] || utf8::is_continuation(piece[end])) continue;
      emit(piece.substr(begin, end - begin));
      begin = end;
    }
    emit(piece.substr(begin));
  });
}

void PreTokenizer::for_each_word(std::string_view text, bool starts_text, const Visit& visit) const {
  if (!text.empty()) run(0, text, starts_text, visit);
}

void PreTokenizer::run(size_t step, std::string_view piece, bool starts_text, const Visit& visit) const {
  if (step == steps_.size()) return visit(piece);
  if (step + 1 == steps_.size()) return steps_[step](piece, starts_text, visit);
  steps_[step](piece, starts_text, [&](std::string_view part) {
    run(step + 1, part, starts_text, visit);
    starts_text = false;
  });
}

}  // namespace engine
