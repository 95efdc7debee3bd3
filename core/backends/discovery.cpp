#include "core/backends/discovery.hpp"

#include <algorithm>
#include <set>

#include "core/base/log.hpp"
#include "core/os/environment.hpp"
#include "platform/environment.hpp"
#include "platform/names.hpp"

namespace engine::backends {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> plugin_files(const fs::path& folder, bool must_exist) {
  std::set<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path.extension() == platform::library_suffix && !path.filename().string().starts_with('.')) files.insert(path);
  }
  const bool absent = error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
  if (error && (must_exist || !absent)) {
    log::warning("cannot search {} for plugins: {}", folder.string(), error.message());
  }
  return files;
}

void search(Discovery& discovery, const fs::path& given, bool must_exist) {
  std::error_code ignored;
  const fs::path folder = fs::absolute(given, ignored);
  for (const fs::path& searched : discovery.folders) {
    if (searched == folder || fs::equivalent(searched, folder, ignored)) return;
  }
  discovery.folders.push_back(folder);

  for (const fs::path& file : plugin_files(folder, must_exist)) {
    PluginReport report = PluginReport::of(file);
    const auto first = std::find_if(discovery.plugins.begin(), discovery.plugins.end(),
                                    [&](const PluginReport& other) { return other.name == report.name; });
    if (first != discovery.plugins.end()) {
      report.problem = {"duplicate_name", format("{} is shadowed by {}", file.string(), first->path.string()),
                        "Remove or rename the one that is not wanted."};
    }
    discovery.plugins.push_back(std::move(report));
  }
}

}  // namespace

Discovery discover_plugins(const std::vector<fs::path>& configured) {
  Discovery discovery;
  for (const std::string& folder : platform::search_path("ENGINE_PLUGIN_PATH")) {
    if (!folder.empty()) search(discovery, folder, true);  // to a shell, an empty one would mean the working directory
  }
  for (const fs::path& folder : configured) search(discovery, folder, true);
  search(discovery, os::data_home() / "engine" / "plugins", false);
  search(discovery, os::install_prefix() / "lib" / "engine" / "plugins", false);
  return discovery;
}

}  // namespace engine::backends
