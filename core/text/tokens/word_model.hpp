#pragma once

#include <string_view>
#include <vector>

#include "core/text/tokenizer.hpp"

namespace engine {

/// The algorithm that turns one word into tokens. The result depends on the word alone, so it may be cached.
class WordModel {
 public:
  virtual ~WordModel() = default;

  /// Returns a part of the word that was left out because no token can express it, or nothing.
  virtual std::string_view append_tokens(std::string_view word, std::vector<Token>& tokens) const = 0;
};

}  // namespace engine
