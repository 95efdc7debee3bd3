#pragma once

#include <cstdint>
#include <span>

#include "core/text/tokenizer.hpp"

namespace engine {

/// Limits the tokens that a request may generate. Neither call throws.
class TokenFilter {
 public:
  virtual ~TokenFilter() = default;

  /// Bit token % 32 of word token / 32 allows the next token, over the whole of the model's vocabulary. An empty mask
  /// allows all, and one with no bit set ends the request as non-finite logits do. It may be asked for more than once.
  virtual std::span<const uint32_t> mask() = 0;

  /// Called once for each generated token.
  virtual void accept(Token token) = 0;
};

}  // namespace engine
