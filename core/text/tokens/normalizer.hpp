#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/tokens/pattern.hpp"

namespace engine {

enum class UnicodeForm { nfc, nfd, nfkc, nfkd };

/// What BERT does to a text.
struct BertRules {
  bool cleans = true;             ///< Control characters go, and all white space becomes spaces.
  bool spaces_ideographs = true;  ///< Each Chinese character is a word.
  bool strips_accents = true;
  bool lowers_case = true;
};

/// Rewrites text before it is split, by the steps that were added, in order.
class Normalizer {
 public:
  void add_unicode_form(UnicodeForm form);
  void add_prefix(std::string prefix);
  void add_replacement(Pattern pattern, std::string replacement);
  void add_bert_rules(const BertRules& rules);

  bool empty() const { return steps_.empty(); }
  /// Throws bad_input if the text grows beyond all reason.
  std::string apply(std::string_view text) const;

 private:
  /// A step may give up once its result is longer than `most`.
  std::vector<std::function<std::string(std::string_view text, size_t most)>> steps_;
};

}  // namespace engine
