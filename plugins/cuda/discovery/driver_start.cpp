#include "plugins/cuda/discovery/driver_start.hpp"

#include <filesystem>

#include "plugins/cuda/discovery/diagnosis.hpp"
#include "plugins/cuda/discovery/library_search.hpp"
#include "plugins/cuda/driver/library_names.hpp"

namespace engine::cuda {
namespace {

// Waking eight cards takes many seconds, and a missing fabric manager has been reported after thirty.
constexpr uint32_t starting_seconds = 60;

// The loader's own choice comes first, so that we and every other CUDA program see the same driver.
std::optional<VendorLibrary> load_driver(const kit::Host& host, const Settings& settings) {
  if (settings.driver) return settings.driver->empty() ? std::nullopt : std::optional(VendorLibrary(*settings.driver));
  if (settings.root.empty() && !loader_searches_working_directory()) {
    try {
      return VendorLibrary(driver_file);
    } catch (const LoadError& error) {
      host.debug(error.what());
    }
  }
  std::string first_failure;
  for (const std::string& folder : library_folders(settings.root, host.data_folder())) {
    const std::filesystem::path path = std::filesystem::path(folder) / driver_file;
    try {
      if (std::error_code ignored; exists(path, ignored)) return VendorLibrary(path.string());
    } catch (const LoadError& error) {
      if (first_failure.empty()) first_failure = error.what();  // a 32-bit copy may come before the right one
    }
  }
  if (!first_failure.empty()) throw LoadError(first_failure);
  return std::nullopt;
}

}  // namespace

StartedDriver start_driver(const kit::Host& host, const Settings& settings, std::vector<kit::Library>& libraries) try {
  host.announce((std::string("loading ") + driver_file).c_str());
  const std::optional<VendorLibrary> library = load_driver(host, settings);
  if (!library) throw kit::Error(explain_absent_driver(read_machine(settings.root)));
  const std::string path = real_path(library->path());
  const auto require = [&](Result code) {
    if (code == 0) return;
    // A stub is mended where it was found, which may be a link.
    const std::string culprit = code == result::stub_library ? library->path() : path;
    throw kit::Error(explain_failed_start(read_machine(settings.root), culprit, code));
  };

  // The version comes first, as an old driver lacks some of the other functions.
  StartedDriver driver;
  library->require(driver.calls.version, "cuDriverGetVersion");
  host.announce("cuDriverGetVersion");
  const Result told = driver.calls.version(&driver.version);
  libraries.push_back({"driver", path, told == 0 ? version_text(driver.version) : ""});
  require(told);
  if (driver.version < oldest_cuda) throw kit::Error(explain_old_driver(path, driver.version));

  driver.calls = bind_driver(*library);
  host.announce("cuInit", starting_seconds);
  require(driver.calls.initialise(0));
  host.announce("cuDeviceGetCount");
  require(driver.calls.count(&driver.cards));
  require(driver.cards > 0 ? 0 : result::no_device);
  return driver;
} catch (const LoadError& error) {
  throw kit::Error(explain_broken_driver(error.what()));
}

}  // namespace engine::cuda
