#include "platform/folders.hpp"

#include <algorithm>
#include <filesystem>

namespace engine::platform {
namespace {

namespace fs = std::filesystem;

// With every number padded to one width, texts compare as versions do.
std::string padded(const std::string& name) {
  constexpr size_t width = 12;
  std::string text;
  for (size_t at = 0; at < name.size();) {
    const size_t digits = std::min(name.find_first_not_of("0123456789", at), name.size()) - at;
    if (digits > 0) text.append(width - std::min(width, digits), '0');
    text.append(name, at, std::max<size_t>(digits, 1));
    at += std::max<size_t>(digits, 1);
  }
  return text;
}

}  // namespace

bool exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::vector<std::string> names_in(const std::string& folder, std::string_view start) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator each(folder, error); !error && each != fs::directory_iterator(); each.increment(error)) {
    std::string name = each->path().filename().string();
    if (name.starts_with(start)) names.push_back(std::move(name));
  }
  std::sort(names.begin(), names.end(), [](const auto& a, const auto& b) { return padded(a) < padded(b); });
  return names;
}

void add_matches(std::vector<std::string>& paths, const std::string& base, const std::string& pattern) {
  const size_t star = pattern.find('*');
  if (star == std::string::npos) {
    if (exists(base + pattern)) paths.push_back(fs::path(base + pattern).make_preferred().string());
    return;
  }
  const size_t name = pattern.rfind('/', star) + 1;
  const std::string folder = base + pattern.substr(0, name);
  const std::vector<std::string> matches = names_in(folder, pattern.substr(name, star - name));
  for (auto match = matches.rbegin(); match != matches.rend(); ++match) {
    add_matches(paths, folder + *match, pattern.substr(star + 1));
  }
}

}  // namespace engine::platform
