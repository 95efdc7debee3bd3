#include "core/chat/prompt_length.hpp"

#include <algorithm>

#include "core/base/utf8.hpp"

namespace engine::chat {
namespace {

constexpr size_t part_bytes = 64 << 10;
constexpr size_t tokens_of_a_cut = 256;      // far more than cutting a text can add to its count
constexpr size_t usual_bytes_per_token = 8;  // twice that of prose, so that few prompts that fit are encoded twice

}  // namespace

void refuse_if_far_too_long(const Tokenizer& tokenizer, std::string_view text, size_t most_tokens) {
  if (text.size() <= std::max(4 * part_bytes, usual_bytes_per_token * most_tokens)) return;
  size_t tokens = 0;
  size_t allowed = most_tokens;
  for (size_t begin = 0; begin < text.size();) {
    size_t end = std::min(begin + part_bytes, text.size());
    while (end < text.size() && utf8::is_continuation(text[end])) ++end;
    tokens += tokenizer.encode(text.substr(begin, end - begin), {.add_special = false}).size();
    allowed += tokens_of_a_cut;
    if (tokens > allowed) throw PromptTooLong(tokens * text.size() / end, true, most_tokens);
    begin = end;
  }
}

}  // namespace engine::chat
