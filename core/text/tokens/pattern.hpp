#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "core/text/text_span.hpp"

namespace engine {

/// A compiled regular expression over UTF-8. Thread-safe.
class Pattern {
 public:
  /// In the dialect of tokenizer.json, which is Oniguruma's. Throws bad_input if it cannot be matched faithfully.
  static Pattern regular(std::string_view expression);
  static Pattern literal(std::string_view text);

  /// Visits each match that is not empty, from left to right. The text must be valid UTF-8. Throws bad_input if
  /// the pattern backtracks far more than the text is long.
  void for_each_match(std::string_view text, const std::function<void(TextSpan)>& visit) const;

 private:
  struct Compiled;
  explicit Pattern(std::shared_ptr<const Compiled> compiled) : compiled_(std::move(compiled)) {}

  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace engine
