#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text/chat/chat_template.hpp"
#include "core/text/tokenizer.hpp"

namespace engine {

/// The turns of a chat so far, and the prompt for the next one.
class Conversation {
 public:
  /// The tokenizer has a chat template.
  Conversation(const Tokenizer& tokenizer, const std::optional<std::string>& system);

  /// Special tokens that are spelled out in a message stay text.
  std::vector<Token> prompt_for(const std::string& question) const;

  void add_turn(std::string question, std::string answer);

  /// Forgets all but the system message.
  void clear() { messages_.resize(has_system_ ? 1 : 0); }

 private:
  Tokenizer tokenizer_;
  ChatTemplate template_;
  bool has_system_;
  std::vector<Message> messages_;
};

}  // namespace engine
