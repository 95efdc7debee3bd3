#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/tokens/pattern.hpp"

namespace engine {

enum class UnicodeForm { nfc, nfd, nfkc, nfkd };

/// Rewrites text before it is split, by the steps that were added, in order.
class Normalizer {
 public:
  void add_unicode_form(UnicodeForm form);
  void add_prefix(std::string prefix);
  void add_replacement(Pattern pattern, std::string replacement);

  bool empty() const { return steps_.empty(); }
  std::string apply(std::string_view text) const;

 private:
  std::vector<std::function<std::string(std::string_view)>> steps_;
};

}  // namespace engine
