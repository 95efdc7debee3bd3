#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/text_span.hpp"

namespace engine {

namespace jinja {
class Template;
}

struct Message {
  std::string role;
  std::string content;
};

struct Prompt {
  std::string text;

  /// The parts of the text that came from messages, where special tokens must not be parsed. Sorted and disjoint.
  std::vector<TextSpan> content_spans;
};

/// A model's own Jinja template, which lays a conversation out as the text that the model was trained on. The template
/// writes the beginning-of-text token itself, so the tokenizer must not add another.
///
/// Every failure, including a template's own refusal of a conversation, is an Error with Fault::input. Copies are
/// cheap, and any number of threads may render at once.
class ChatTemplate {
 public:
  explicit ChatTemplate(std::string_view source, std::string bos_token = {}, std::string eos_token = {});

  /// `variables` is a JSON object of further variables for the template, such as {"enable_thinking": false}.
  Prompt render(std::span<const Message> messages, bool add_generation_prompt, std::string_view variables = "{}") const;

  /// Renders a JSON object that holds `messages` and any other variables. Every string in `messages` (but for the
  /// roles), `tools` and `documents` counts as content.
  Prompt render_json(std::string_view context) const;

 private:
  std::shared_ptr<const jinja::Template> template_;
  std::string bos_token_;
  std::string eos_token_;
};

}  // namespace engine
