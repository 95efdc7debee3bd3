#include "core/backends/loader.hpp"

#define BOOST_DLL_USE_STD_FS
#include <boost/dll/shared_library.hpp>
#include <cstddef>
#include <list>
#include <mutex>

#include "core/backends/library_file.hpp"
#include "core/base/format.hpp"

namespace engine::backends {
namespace {

constexpr const char* entry_name = "engine_plugin_entry";
constexpr const char* rebuild = "Rebuild the plugin against this engine's SDK, or ask its author.";

// Boost wraps the system's words: "... failed (dlerror system message: WORDS): Bad file descriptor".
std::string system_words(const std::string& what) {
  constexpr std::string_view opening = "(dlerror system message: ";
  const size_t found = what.find(opening);
  const size_t end = what.rfind(')');
  if (found == std::string::npos || end == std::string::npos || end < found) return what;
  return what.substr(found + opening.size(), end - found - opening.size());
}

kit::Problem explain_refusal(const std::string& path, const std::string& words) {
  constexpr std::string_view undefined = "undefined symbol: ";
  if (const size_t found = words.find(undefined); found != std::string::npos) {
    return {"missing_symbol",
            format("{} needs the symbol {}, which no library provides", path, words.substr(found + undefined.size())),
            "Install the versions of its libraries that the plugin was built for, or rebuild it here."};
  }
  if (const size_t found = words.find(": cannot open shared object file"); found != std::string::npos) {
    const std::string library = words.substr(0, found);
    return {"missing_dependency", format("{} needs {}, which was not found", path, library),
            format("Install the package that has {}, or add its folder to LD_LIBRARY_PATH.", library)};
  }
  if (words.find(": version `") != std::string::npos) {
    return {"dependency_too_old", format("{} needs a newer library: {}", path, words),
            "If that library is not the system's own, take its folder out of LD_LIBRARY_PATH; otherwise rebuild the "
            "plugin on this system."};
  }
  return {"load_failed", format("{} cannot be loaded: {}", path, words),
          "Install the plugin again, on a file system that is not mounted noexec."};
}

// Never destroyed: a driver's threads may still be running in a plugin's code when the process exits.
const boost::dll::shared_library& keep_loaded(boost::dll::shared_library library) {
  static std::mutex mutex;
  static auto* const libraries = new std::list<boost::dll::shared_library>;
  const std::lock_guard lock(mutex);
  return libraries->emplace_back(std::move(library));
}

const boost::dll::shared_library& load_library(const std::filesystem::path& path) {
  try {
    // Binding lazily would load a plugin with a missing symbol, and die at the first call of it.
    return keep_loaded(boost::dll::shared_library(std::filesystem::absolute(path), boost::dll::load_mode::rtld_now));
  } catch (const std::system_error& error) {
    throw kit::Error(explain_refusal(path.string(), system_words(error.what())));
  }
}

[[noreturn]] void short_table(const std::filesystem::path& path, uint32_t size) {
  throw kit::Error("short_table",
                   format("the table of {} has {} bytes, and ABI {}.{} has {}", path.string(), size,
                          ENGINE_PLUGIN_ABI_MAJOR, ENGINE_PLUGIN_ABI_MINOR, sizeof(EnginePlugin)),
                   rebuild);
}

}  // namespace

const EnginePlugin& load_plugin_table(const std::filesystem::path& path) {
  check_library_file(path);
  const boost::dll::shared_library& library = load_library(path);
  if (!library.has(entry_name)) {
    throw kit::Error("no_entry_point", format("{} does not export {}", path.string(), entry_name),
                     "If it is a library that a plugin needs, move it out of the plugin folder; a plugin must export "
                     "that function with C linkage.");
  }
  const EnginePlugin* table =
      library.get<decltype(engine_plugin_entry)>(entry_name)(ENGINE_PLUGIN_ABI_MAJOR, ENGINE_PLUGIN_ABI_MINOR);
  if (table == nullptr) throw kit::Error("invalid_table", format("{} returned no table", path.string()), rebuild);
  if (table->size < offsetof(EnginePlugin, abi_minor) + sizeof table->abi_minor) short_table(path, table->size);
  return *table;
}

kit::Client accept_plugin_table(const EnginePlugin& table, const std::filesystem::path& path) {
  if (table.abi_major != ENGINE_PLUGIN_ABI_MAJOR) {
    const bool newer = table.abi_major > ENGINE_PLUGIN_ABI_MAJOR;
    throw kit::Error(newer ? "abi_too_new" : "abi_too_old",
                     format("{} has plugin ABI {}.{}, and this engine has {}.{}", path.string(), table.abi_major,
                            table.abi_minor, ENGINE_PLUGIN_ABI_MAJOR, ENGINE_PLUGIN_ABI_MINOR),
                     newer ? "Update the engine, or install an older release of the plugin."
                           : "Update the plugin, or rebuild it against this engine's SDK.");
  }
  try {
    return kit::Client(&table);
  } catch (const kit::Error& error) {
    if (table.size < sizeof table) short_table(path, table.size);
    throw kit::Error(error.problem().reason, format("{}: {}", path.string(), error.what()), rebuild);
  }
}

}  // namespace engine::backends
