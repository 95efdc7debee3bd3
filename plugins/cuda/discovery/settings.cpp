#include "plugins/cuda/discovery/settings.hpp"

#include <filesystem>

#include "plugins/cuda/discovery/start.hpp"
#include "plugins/cuda/driver/library_names.hpp"

namespace engine::cuda {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const std::string& name, const std::string& value, const char* expected) {
  throw kit::Error(ENGINE_REASON_INVALID_OPTION, name + " is " + expected + ", not '" + value + "'");
}

LibraryOption read_library(const kit::Options& options, const std::string& name) {
  if (!options.contains(name)) return std::nullopt;
  const std::string& value = options.at(name);
  if (value == "none") return "";
  std::error_code ignored;
  if (!fs::is_regular_file(value, ignored)) refuse(name, value, "the path of a library file or none");
  return fs::absolute(value).string();
}

}  // namespace

std::vector<kit::OptionDescription> describe_options() {
  std::vector<kit::OptionDescription> options{
      {"tier", "the newest generation of instructions that kernels may use: 70, 75, 80 or 90"},
      {"driver", std::string("the path of ") + driver_file + ", or none"}};
  for (const char* key : {"nvrtc", "cublas", "curand"}) {
    options.push_back({key, "the path of " + versioned_file_start(key) + "*, or none"});
  }
  if (!platform::is_windows) {
    options.push_back({"system_root", "the folder that holds sys, proc, dev and the system's libraries; / by default"});
  }
  return options;
}

Settings read_settings(const kit::Options& options) {
  Settings settings{.driver = read_library(options, "driver"),
                    .nvrtc = read_library(options, "nvrtc"),
                    .cublas = read_library(options, "cublas"),
                    .curand = read_library(options, "curand")};
  if (options.contains("tier")) {
    const std::string& tier = options.at("tier");
    if (tier != "70" && tier != "75" && tier != "80" && tier != "90") refuse("tier", tier, "70, 75, 80 or 90");
    settings.tier = std::stoi(tier);
  }
  if (options.contains("system_root")) {
    const std::string& root = options.at("system_root");
    std::error_code ignored;
    if (!fs::is_directory(root, ignored)) refuse("system_root", root, "a folder");
    settings.root = fs::absolute(root).string();
    settings.root.erase(settings.root.find_last_not_of('/') + 1);
  }
  return settings;
}

}  // namespace engine::cuda
