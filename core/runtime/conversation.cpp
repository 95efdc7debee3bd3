#include "core/runtime/conversation.hpp"

namespace engine {

Conversation::Conversation(const Tokenizer& tokenizer, const std::optional<std::string>& system)
    : tokenizer_(tokenizer),
      template_(tokenizer.chat_template(), std::string(tokenizer.bos_text()), std::string(tokenizer.eos_text())),
      has_system_(system.has_value()) {
  if (system) messages_.push_back({"system", *system});
}

std::vector<Token> Conversation::prompt_for(const std::string& question) const {
  std::vector<Message> messages = messages_;
  messages.push_back({"user", question});
  const Prompt prompt = template_.render(messages, true);
  return tokenizer_.encode(prompt.text, {.add_special = false, .literal_spans = prompt.content_spans});
}

void Conversation::add_turn(std::string question, std::string answer) {
  messages_.push_back({"user", std::move(question)});
  messages_.push_back({"assistant", std::move(answer)});
}

}  // namespace engine
