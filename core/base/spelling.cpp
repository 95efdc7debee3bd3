#include "core/base/spelling.hpp"

#include <algorithm>
#include <numeric>

#include "core/base/ascii.hpp"

namespace engine {
namespace {

// A replacement counts as two edits, so that a short name is not near to everything.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replaced = diagonal + (ascii::to_lower(letter) == to[column - 1] ? 0 : 2);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string nearest_name(std::string_view written, const std::vector<std::string>& names) {
  const auto share_edited = [&](const std::string& name) {
    if (name.starts_with(written)) return 0.0;
    return static_cast<double>(edit_distance(written, name)) / static_cast<double>(written.size() + name.size() + 1);
  };
  const auto nearest = std::min_element(
      names.begin(), names.end(), [&](const auto& a, const auto& b) { return share_edited(a) < share_edited(b); });
  return nearest == names.end() ? std::string() : *nearest;
}

}  // namespace engine
