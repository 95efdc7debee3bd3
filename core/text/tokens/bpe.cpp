#include "core/text/tokens/bpe.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <queue>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/utf8.hpp"

namespace engine {
namespace {

// Up to here, looking at every pair for the best is quicker than keeping a heap.
constexpr size_t few_symbols = 32;

std::pair<std::string_view, std::string_view> read_pair(const Metadata& merge) {
  if (merge.kind() == Metadata::Kind::array) return {merge.at(0).string(), merge.at(1).string()};
  const std::string_view line = merge.string();
  const size_t space = line.find(' ', 1);
  if (space == std::string_view::npos) merge.refuse("must be two tokens with a space between them");
  return {line.substr(0, space), line.substr(space + 1)};
}

}  // namespace

Bpe::Bpe(const Vocabulary& vocabulary, std::vector<float> scores, const BpeOptions& options)
    : vocabulary_(vocabulary), options_(options), scores_(std::move(scores)) {
  for (int byte = 0; byte < 256; ++byte) byte_tokens_[byte] = vocabulary.find_byte(byte);
}

Bpe::Bpe(const Vocabulary& vocabulary, const Metadata& merges, const BpeOptions& options)
    : Bpe(vocabulary, std::vector<float>(), options) {
  if (merges.kind() != Metadata::Kind::array) merges.refuse("must be a list of merges");
  merges_.resize(std::bit_ceil(merges.size() + merges.size() / 2 + 1));
  constexpr size_t batch = 128;  // what a batch prefetches stays in the first-level cache
  for (size_t first = 0; first < merges.size(); first += batch) {
    add_merges(merges, first, std::min(batch, merges.size() - first));
  }
}

void Bpe::add_merges(const Metadata& merges, size_t first, size_t count) {
  std::vector<std::string_view> spellings(3 * count);  // left, right and result of each
  std::string results;
  for (size_t index = 0; index < count; ++index) {
    const auto [left, right] = read_pair(merges.at(first + index));
    spellings[3 * index] = left;
    spellings[3 * index + 1] = right;
    results.append(left).append(right);
  }
  for (size_t index = 0, offset = 0; index < count; offset += spellings[3 * index++ + 2].size()) {
    const size_t size = spellings[3 * index].size() + spellings[3 * index + 1].size();
    spellings[3 * index + 2] = std::string_view(results).substr(offset, size);
  }
  const std::vector<Token> tokens = vocabulary_.find_all(spellings);

  for (size_t index = 0; index < count; ++index) {
    __builtin_prefetch(&merges_[home_slot(tokens[3 * index], tokens[3 * index + 1])]);
  }
  for (size_t index = 0; index < count; ++index) {
    // A float holds every rank exactly, since a file has fewer than 2^24 values.
    const Merge merge{tokens[3 * index], tokens[3 * index + 1], tokens[3 * index + 2],
                      static_cast<float>(first + index)};
    if (merge.left == no_token || merge.right == no_token || merge.result == no_token) {
      merges.at(first + index)
          .refuse(format("joins \"{}\" and \"{}\", but the vocabulary lacks one of them or the result",
                         spellings[3 * index], spellings[3 * index + 1]));
    }
    if (vocabulary_.kind(merge.result) != TokenKind::control) merges_[find_slot(merge.left, merge.right)] = merge;
  }
}

size_t Bpe::home_slot(Token left, Token right) const {
  constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  const uint64_t key = static_cast<uint64_t>(left) * Vocabulary::max_size + static_cast<uint64_t>(right);
  return (key * golden_ratio >> 38) & (merges_.size() - 1);
}

size_t Bpe::find_slot(Token left, Token right) const {
  for (size_t index = home_slot(left, right);; index = (index + 1) & (merges_.size() - 1)) {
    const Merge& slot = merges_[index];
    if (slot.result == no_token || (slot.left == left && slot.right == right)) return index;
  }
}

Token Bpe::find_text_token(std::string_view spelling) const {
  const Token token = vocabulary_.find(spelling);
  if (token == no_token) return no_token;
  const TokenKind kind = vocabulary_.kind(token);
  return kind == TokenKind::normal || kind == TokenKind::added ? token : no_token;
}

Bpe::Merge Bpe::find_merge(std::string_view word, const Symbol& left, const Symbol& right) const {
  if (!merges_.empty()) return merges_[find_slot(left.token, right.token)];
  const Token result = find_text_token(word.substr(left.begin, right.end - left.begin));
  return {.result = result, .cost = result == no_token ? 0 : -scores_[result]};
}

bool Bpe::has_byte_tokens(std::string_view bytes) const {
  return options_.byte_fallback && std::none_of(bytes.begin(), bytes.end(), [this](char byte) {
           return byte_tokens_[static_cast<uint8_t>(byte)] == no_token;
         });
}

std::vector<Bpe::Symbol> Bpe::first_symbols(std::string_view word, std::string_view& left_out) const {
  if (!std::in_range<int32_t>(word.size())) bad_input("the tokenizer makes one word of {}", format_bytes(word.size()));
  const bool by_bytes = vocabulary_.style() == Spelling::byte_level;
  std::vector<Symbol> symbols;
  symbols.reserve(word.size());
  for (uint32_t begin = 0, end = 0; begin < word.size(); begin = end) {
    end = begin + (by_bytes ? 1 : utf8::first(word.substr(begin)).size);
    const std::string_view text = word.substr(begin, end - begin);
    const Token token = by_bytes ? byte_tokens_[static_cast<uint8_t>(text[0])] : find_text_token(text);
    // What a vocabulary cannot express at all was left out in training too.
    if (token == no_token && options_.unknown == no_token && !has_byte_tokens(text)) {
      left_out = text;
      continue;
    }
    const auto index = static_cast<int32_t>(symbols.size());
    symbols.push_back({token, begin, end, index - 1, index + 1});
  }
  if (!symbols.empty()) symbols.back().next = -1;
  return symbols;
}

// The table of merges is far larger than the caches, and waiting for it is most of the time that a word takes.
void Bpe::prefetch_merge(const std::vector<Symbol>& symbols, int32_t left) const {
  if (merges_.empty() || left < 0 || symbols[left].next < 0) return;
  __builtin_prefetch(&merges_[home_slot(symbols[left].token, symbols[symbols[left].next].token)]);
}

void Bpe::join_with_next(std::vector<Symbol>& symbols, int32_t index, Token result) {
  Symbol& left = symbols[index];
  Symbol& right = symbols[left.next];
  left = {result, left.begin, right.end, left.previous, right.next};
  if (right.next >= 0) symbols[right.next].previous = index;
  right.next = -1;
}

void Bpe::join_few(std::string_view word, std::vector<Symbol>& symbols) const {
  constexpr float never = std::numeric_limits<float>::infinity();
  std::array<float, few_symbols> costs;  // of joining each symbol with the next
  std::array<Token, few_symbols> results;
  const auto consider = [&](int32_t left) {
    if (left < 0) return;
    const Merge merge = symbols[left].next < 0 ? Merge{} : find_merge(word, symbols[left], symbols[symbols[left].next]);
    costs[left] = merge.result == no_token ? never : std::min(merge.cost, std::numeric_limits<float>::max());
    results[left] = merge.result;
  };
  for (int32_t left = 0; left < std::ssize(symbols); ++left) consider(left);

  while (true) {
    const auto best = static_cast<int32_t>(std::min_element(&costs[0], &costs[0] + symbols.size()) - &costs[0]);
    if (costs[best] == never) return;
    costs[symbols[best].next] = never;
    join_with_next(symbols, best, results[best]);
    prefetch_merge(symbols, best);
    consider(symbols[best].previous);
    consider(best);
  }
}

void Bpe::join_many(std::string_view word, std::vector<Symbol>& symbols) const {
  struct Candidate {
    float cost;
    int32_t left;
    uint32_t end;
    Token result;

    bool operator<(const Candidate& other) const { return cost != other.cost ? cost > other.cost : left > other.left; }
  };
  std::vector<Candidate> storage;
  storage.reserve(symbols.size());
  std::priority_queue<Candidate> candidates({}, std::move(storage));
  const auto consider = [&](int32_t left) {
    if (left < 0 || symbols[left].next < 0) return;
    const Symbol& right = symbols[symbols[left].next];
    const Merge merge = find_merge(word, symbols[left], right);
    if (merge.result != no_token) candidates.push({merge.cost, left, right.end, merge.result});
  };
  for (int32_t left = 0; left < std::ssize(symbols); ++left) consider(left);

  while (!candidates.empty()) {
    const Candidate best = candidates.top();
    candidates.pop();
    const Symbol& left = symbols[best.left];
    if (left.next < 0 || symbols[left.next].end != best.end) continue;  // one of the two has been joined since
    join_with_next(symbols, best.left, best.result);
    prefetch_merge(symbols, best.left);
    consider(left.previous);
    consider(best.left);
  }
}

std::string_view Bpe::append_tokens(std::string_view word, std::vector<Token>& tokens) const {
  if (options_.ignore_merges) {
    const bool by_bytes = vocabulary_.style() == Spelling::byte_level;
    const Token whole = by_bytes ? find_text_token(Vocabulary::spell_bytes(word)) : find_text_token(word);
    if (whole != no_token) {
      tokens.push_back(whole);
      return {};
    }
  }
  std::string_view left_out;
  std::vector<Symbol> symbols = first_symbols(word, left_out);
  if (symbols.empty()) return left_out;
  for (int32_t left = 0; left < std::ssize(symbols); ++left) prefetch_merge(symbols, left);
  symbols.size() <= few_symbols ? join_few(word, symbols) : join_many(word, symbols);

  const size_t start = tokens.size();
  for (int32_t index = 0; index >= 0; index = symbols[index].next) {
    const Symbol& symbol = symbols[index];
    const std::string_view text = word.substr(symbol.begin, symbol.end - symbol.begin);
    if (symbol.token != no_token) {
      tokens.push_back(symbol.token);
    } else if (has_byte_tokens(text)) {
      for (const char byte : text) tokens.push_back(byte_tokens_[static_cast<uint8_t>(byte)]);
    } else if (!options_.fuse_unknown || tokens.size() == start || tokens.back() != options_.unknown) {
      tokens.push_back(options_.unknown);
    }
  }
  return left_out;
}

std::optional<BytePairs> Bpe::joined_bytes() const {
  // Unknown characters that are fused or left out would reach across a cut.
  const bool knows_everything =
      options_.byte_fallback && std::count(byte_tokens_.begin(), byte_tokens_.end(), no_token) == 0;
  if (vocabulary_.style() == Spelling::byte_level || options_.ignore_merges || !knows_everything) return std::nullopt;
  BytePairs pairs;
  for (Token token = 0; token < std::ssize(vocabulary_); ++token) {
    const std::string_view spelling = vocabulary_.spelling(token);
    for (size_t index = 1; index < spelling.size(); ++index) pairs.set(byte_pair(spelling[index - 1], spelling[index]));
  }
  return pairs;
}

}  // namespace engine
