#pragma once

#include <optional>
#include <string_view>

#include "core/base/error.hpp"
#include "core/text/tokenizer.hpp"

namespace engine::chat {

class PromptTooLong : public Error {
 public:
  /// Agents look for this wording, and then shorten their history by the difference.
  PromptTooLong(size_t tokens, bool is_estimate, size_t most)
      : Error(Fault::input,
              format("prompt is too long: {}{} tokens > {} maximum", is_estimate ? "about " : "", tokens, most)) {}
};

/// Throws PromptTooLong if a beginning of the text has far more tokens than the most, which spares encoding megabytes
/// only to refuse them. A text that passes may still be too long.
void refuse_if_far_too_long(const Tokenizer& tokenizer, std::string_view text, size_t most_tokens);

}  // namespace engine::chat
