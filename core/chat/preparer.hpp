#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "core/chat/output_parser.hpp"
#include "core/grammar/matcher.hpp"
#include "core/models/language_model.hpp"
#include "core/text/chat/chat_template.hpp"

namespace engine::chat {

/// A request in the terms of one model.
struct PreparedRequest {
  std::vector<Token> prompt;
  std::shared_ptr<const OutputShape> shape;
  /// Both null unless the output is constrained.
  std::shared_ptr<const grammar::Grammar> grammar = {};
  std::shared_ptr<const grammar::TokenTrie> trie = {};

  uint32_t choices = 1;
  std::optional<uint32_t> max_tokens = {};
  SamplingSettings sampling = {};  ///< choice i adds i to the seed
  std::optional<uint32_t> logprobs = {};
  bool ignores_end_tokens = false;

  /// A new one for each choice, or null.
  std::shared_ptr<grammar::Matcher> make_matcher() const;
};

/// Does all for a request that needs no device: template, tokens and grammar. Any number of threads may use it at once.
class Preparer {
 public:
  Preparer(Tokenizer tokenizer, const LanguageModel& network);

  /// Both throw bad_input if the request is malformed, or asks for what the model cannot do. Given a context, a
  /// prompt that leaves no room in it is a PromptTooLong.
  PreparedRequest prepare(const Request& request, std::optional<uint32_t> context = {}) const;
  std::vector<Token> prompt(const Request& request) const { return lay_out(request, {}).prompt; }

 private:
  /// A model has one, or a second for conversations with tools. It is parsed when it is first needed.
  struct Layout {
    std::string_view source;
    Format format;
    mutable std::optional<ChatTemplate> chat_template = {};
  };

  PreparedRequest lay_out(const Request& request, std::optional<uint32_t> context) const;
  Prompt render(const Layout& layout, const Request& request) const;

  Tokenizer tokenizer_;
  uint32_t vocabulary_size_;
  SamplingDefaults sampling_;
  Layout plain_;
  Layout with_tools_;

  mutable std::mutex mutex_;  // for what is made on first use
  mutable std::shared_ptr<const grammar::TokenTrie> trie_;
};

}  // namespace engine::chat
