#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace engine {

/// Throws bad_input if one is empty, not UTF-8 or over 1,024 bytes long, or if there are over 64.
void check_stop_strings(const std::vector<std::string>& stops);

/// Cuts a text that arrives in pieces before the first stop string that it completes, however the pieces are divided.
/// Whole UTF-8 characters in give whole characters out.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops);

  /// The text that can no longer be part of a stop string.
  std::string push(std::string_view piece);

  /// What was held back, once no more will come.
  std::string finish();

  bool matched() const { return !match_.empty(); }
  /// The one that cut the text.
  const std::string& match() const { return match_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::string match_;
};

}  // namespace engine
