#include "plugins/cuda/discovery/library_search.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "platform/environment.hpp"
#include "platform/folders.hpp"
#include "plugins/cuda/driver/library_names.hpp"

namespace engine::cuda {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

constexpr const char* loader_path = platform::is_windows ? "PATH" : "LD_LIBRARY_PATH";

bool is_absolute(const std::string& path) { return fs::path(path).is_absolute(); }

// A plugin that came in a wheel has NVIDIA's wheels for neighbours, whether or not their environment is activated.
void add_neighbouring_wheels(Texts& folders) {
  const std::string path = platform::own_file().generic_string();
  const size_t package = path.rfind("/engine_llm/native/");
  if (is_absolute(path) && package != std::string::npos) add_wheels(folders, path.substr(0, package));
}

}  // namespace

Texts library_folders(const std::string& root, const std::string& data_folder) {
  Texts folders;
  for (const std::string& folder : platform::search_path(loader_path)) {
    if (is_absolute(folder)) platform::add_matches(folders, folder);
  }
  Texts installed_for_us;
  if (is_absolute(data_folder)) platform::add_matches(installed_for_us, data_folder, "/cuda/*");
  for (const std::string& packages : installed_for_us) add_wheels(folders, packages);
  add_neighbouring_wheels(folders);
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"}) {
    if (const auto prefix = platform::variable(name); prefix && is_absolute(*prefix)) add_prefix(folders, *prefix);
  }
  for (const std::string& packages : platform::search_path("PYTHONPATH")) {
    if (is_absolute(packages)) add_wheels(folders, packages);
  }
  add_usual_folders(folders, root);

  std::set<std::string> seen;
  Texts distinct;
  for (const std::string& folder : folders) {
    if (is_absolute(folder) && seen.insert(real_path(folder)).second) distinct.push_back(folder);
  }
  return distinct;
}

Texts find_libraries(const Texts& folders, const std::string& key) {
  Texts paths;
  std::set<std::string> seen;
  for (const std::string& folder : folders) {
    if (fs::path(folder).filename() == "stubs") continue;
    const Texts names = platform::names_in(folder, versioned_file_start(key));
    for (auto name = names.rbegin(); name != names.rend(); ++name) {
      std::string path = (fs::path(folder) / *name).string();
      if (is_library_file(*name) && platform::exists(path) && seen.insert(real_path(path)).second) {
        paths.push_back(std::move(path));
      }
    }
  }
  return paths;
}

// On Windows, SharedLibrary looks for it in System32 alone.
bool loader_searches_working_directory() {
  return !platform::is_windows && !std::ranges::all_of(platform::search_path(loader_path), is_absolute);
}

std::string real_path(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? path : real.string();
}

std::string installation_stamp(const std::string& library) {
  const fs::path file = real_path(library);
  std::error_code ignored;
  std::string stamp = platform::variable(loader_path).value_or("") + "\n" + file.string() + " " +
                      std::to_string(fs::file_size(file, ignored));
  for (const fs::path& path : {file, file.parent_path()}) {
    stamp += " " + std::to_string(fs::last_write_time(path, ignored).time_since_epoch().count());
  }
  return stamp;
}

}  // namespace engine::cuda
