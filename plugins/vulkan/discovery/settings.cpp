#include "plugins/vulkan/discovery/settings.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>

namespace engine::vulkan {

std::vector<kit::OptionDescription> describe_options() {
  std::vector<kit::OptionDescription> options{
      {"tier", "the highest tier that shaders may use: base, integer_dot or cooperative_matrix"},
      {"submission_work", "the most multiply-adds in one submission, in millions"},
      {"loader", "the path of " + Settings().loader}};
  if (!platform::is_windows) options.push_back({"system_root", "the folder that holds sys and dev; / by default"});
  return options;
}

Settings read_settings(const kit::Options& options) {
  namespace fs = std::filesystem;
  Settings settings;
  std::error_code ignored;
  for (const auto& option : options) {
    const auto& [name, value] = option;
    const auto expect = [&](bool holds, const char* what) {
      if (holds) return;
      throw kit::Error(ENGINE_REASON_INVALID_OPTION, option.first + " is " + what + ", not '" + option.second + "'");
    };
    if (name == "tier") {
      const auto* found = std::ranges::find(tier_names, value);
      expect(found != tier_names.end(), "base, integer_dot or cooperative_matrix");
      settings.highest_tier = static_cast<Tier>(found - tier_names.begin());
    } else if (name == "submission_work") {
      uint32_t millions = 0;
      const char* end = value.data() + value.size();
      expect(std::from_chars(value.data(), end, millions).ptr == end && millions > 0, "a positive whole number");
      settings.submission_work = millions * uint64_t{1'000'000};
    } else if (name == "loader") {
      expect(!value.empty(), "the path of a library");
      settings.loader = fs::absolute(value).string();
    } else if (name == "system_root") {
      expect(fs::is_directory(value, ignored), "a folder");
      settings.root = fs::absolute(value).string();
      settings.root.erase(settings.root.find_last_not_of('/') + 1);
    }
  }
  return settings;
}

}  // namespace engine::vulkan
