// Text to tokens: added tokens, normalizer, added tokens again, words, and the model for each word.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/base/utf8.hpp"
#include "core/text/tokens/tokenizer_parts.hpp"

namespace engine {
namespace {

constexpr size_t max_text_bytes = size_t{64} << 20;
constexpr size_t max_renormalized_bytes = size_t{256} << 20;

class Encoder {
 public:
  Encoder(const TokenizerParts& parts, std::string_view text, std::span<const TextSpan> literal_spans,
          std::vector<Token>& tokens)
      : parts_(parts),
        text_(text),
        literal_spans_(literal_spans),
        tokens_(tokens),
        seen_(std::bit_ceil(std::min(text.size() / 8, max_seen_words))) {}

  void encode() {
    split(parts_.raw_tokens, text_, literal_spans_, [this](TextSpan between) { encode_stretch(between); });
  }

 private:
  static constexpr size_t max_seen_words = size_t{1} << 15;  // a megabyte, and most of the words of a book

  /// Up to 16 bytes, as two numbers that are quick to hash and compare. They overlap in a shorter word.
  struct WordKey {
    static constexpr size_t max_size = 16;

    uint64_t head = 0;
    uint64_t tail = 0;

    bool operator==(const WordKey&) const = default;
  };

  /// A short word, and where its tokens already lie in the output.
  struct SeenWord {
    WordKey key;
    uint8_t size;
    uint8_t count;
    uint32_t position;
    Token first;  // most words are one token, and this saves them a cache miss

    bool is(const WordKey& other, size_t other_size) const { return key == other && size == other_size; }
  };

  static std::string_view slice(std::string_view text, TextSpan span) {
    return text.substr(span.begin, span.end - span.begin);
  }

  /// Emits the added tokens of a text, and hands on each stretch between them.
  template <typename Visit>
  void split(const AddedTokens& added, std::string_view text, std::span<const TextSpan> literal, const Visit& visit) {
    for (size_t position = 0; position < text.size();) {
      const auto match = added.find(text, position, literal);
      const size_t end = match ? match->span.begin : text.size();
      if (position < end) visit(TextSpan{position, end});
      if (!match) return;
      tokens_.push_back(match->token);
      position = match->span.end;
    }
  }

  void encode_stretch(TextSpan stretch) {
    const std::string normalized = parts_.normalizer.apply(slice(text_, stretch));
    const auto literal = parts_.normalized_tokens.has_special() ? normalized_spans(stretch) : std::vector<TextSpan>();
    split(parts_.normalized_tokens, normalized, literal, [&](TextSpan between) {
      parts_.pre_tokenizer.for_each_word(slice(normalized, between), stretch.begin == 0 && between.begin == 0,
                                         [this](std::string_view word) { encode_word(word); });
    });
  }

  /// The literal spans within a stretch, as offsets into its normalized text. A normalizer keeps no offsets, so all
  /// that lies before each is normalized again, which is quadratic in their number.
  std::vector<TextSpan> normalized_spans(TextSpan stretch) {
    const auto within = [&](size_t offset) {
      offset = std::clamp(offset, stretch.begin, stretch.end);
      while (offset < stretch.end && utf8::is_continuation(text_[offset])) ++offset;
      return offset - stretch.begin;
    };
    std::vector<TextSpan> spans;
    auto literal = std::partition_point(literal_spans_.begin(), literal_spans_.end(),
                                        [&](TextSpan each) { return each.end <= stretch.begin; });
    for (; literal != literal_spans_.end() && literal->begin < stretch.end; ++literal) {
      spans.push_back({within(literal->begin), within(literal->end)});
    }
    if (parts_.normalizer.empty()) return spans;

    for (const TextSpan span : spans) renormalized_bytes_ += span.begin + span.end;
    if (renormalized_bytes_ > max_renormalized_bytes) {
      bad_input(
          "there are too many messages for this tokenizer: finding them in the normalized text would take more "
          "than the limit of {} of work",
          format_bytes(max_renormalized_bytes));
    }
    const auto moved = [&](size_t size) { return parts_.normalizer.apply(text_.substr(stretch.begin, size)).size(); };
    for (TextSpan& span : spans) span = {moved(span.begin), moved(span.end)};
    return spans;
  }

  template <typename Number>
  static WordKey key_from_ends(std::string_view word) {
    std::array<Number, 2> ends;
    std::memcpy(&ends[0], &word[0], sizeof(Number));
    std::memcpy(&ends[1], &word[word.size() - sizeof(Number)], sizeof(Number));
    return {ends[0], ends[1]};
  }

  static WordKey key_of(std::string_view word) {
    if (word.size() >= 8) return key_from_ends<uint64_t>(word);
    if (word.size() >= 4) return key_from_ends<uint32_t>(word);
    return word.size() >= 2 ? key_from_ends<uint16_t>(word) : key_from_ends<uint8_t>(word);
  }

  /// The word's own entry, or else a free one nearby, or else the last of those, which it takes over.
  SeenWord& place_of(const WordKey& key, size_t size) {
    constexpr size_t probes = 4;
    constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    const size_t home = (std::rotl(key.head * golden_ratio, 32) ^ key.tail) * golden_ratio >> 48;
    for (size_t probe = 0;; ++probe) {
      SeenWord& seen = seen_[(home + probe) & (seen_.size() - 1)];
      if (seen.is(key, size) || seen.size == 0 || probe + 1 == probes) return seen;
    }
  }

  void append_tokens(std::string_view word) {
    const std::string_view left_out = parts_.model->append_tokens(word, tokens_);
    if (left_out.empty() || std::exchange(warned_, true)) return;
    log::warning("parts of the text are left out, such as '{}': this model has no tokens for them", left_out);
  }

  void encode_word(std::string_view word) {
    if (word.size() > WordKey::max_size) return append_tokens(word);
    const WordKey key = key_of(word);
    SeenWord& seen = place_of(key, word.size());
    if (seen.is(key, word.size())) {
      if (seen.count > 0) tokens_.push_back(seen.first);
      for (size_t index = 1; index < seen.count; ++index) tokens_.push_back(tokens_[seen.position + index]);
      return;
    }
    seen.position = static_cast<uint32_t>(tokens_.size());
    append_tokens(word);
    seen.count = static_cast<uint8_t>(tokens_.size() - seen.position);
    seen.first = seen.count > 0 ? tokens_[seen.position] : no_token;
    seen.key = key;
    seen.size = static_cast<uint8_t>(word.size());
  }

  const TokenizerParts& parts_;
  std::string_view text_;
  std::span<const TextSpan> literal_spans_;
  std::vector<Token>& tokens_;
  std::vector<SeenWord> seen_;
  size_t renormalized_bytes_ = 0;
  bool warned_ = false;
};

void check_spans(std::span<const TextSpan> spans, size_t text_size) {
  size_t earliest = 0;
  for (const TextSpan span : spans) {
    if (span.begin < earliest || span.end < span.begin || span.end > text_size) {
      fail("the literal span from {} to {} is out of order or outside the text", span.begin, span.end);
    }
    earliest = span.end;
  }
}

}  // namespace

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  if (text.size() > max_text_bytes) bad_input("the text is larger than the limit of {}", format_bytes(max_text_bytes));
  utf8::require_valid(text, "the text");
  check_spans(options.literal_spans, text.size());
  const std::array everything{TextSpan{0, text.size()}};

  std::vector<Token> tokens;
  if (options.add_special) tokens = parts_->prefix;
  Encoder(*parts_, text, options.parse_special ? options.literal_spans : everything, tokens).encode();
  if (options.add_special) tokens.insert(tokens.end(), parts_->suffix.begin(), parts_->suffix.end());
  return tokens;
}

TokenPair Tokenizer::encode_pair(std::string_view first, std::string_view second) const {
  if (!parts_->pair) bad_input("this model's tokenizer does not say how to join two texts");
  const PairFrame& frame = *parts_->pair;
  TokenPair pair{frame.before};
  const auto append = [&](const std::vector<Token>& more) {
    pair.tokens.insert(pair.tokens.end(), more.begin(), more.end());
  };
  append(encode(first, {.add_special = false}));
  const size_t first_end = pair.tokens.size();
  append(frame.between);
  append(encode(second, {.add_special = false}));
  append(frame.after);
  pair.second_begin = frame.second_begin ? first_end + *frame.second_begin : pair.tokens.size();
  return pair;
}

}  // namespace engine
