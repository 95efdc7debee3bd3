#include "core/backends/loader.hpp"

#include <cstddef>

#include "core/backends/library_file.hpp"
#include "core/base/format.hpp"
#include "platform/names.hpp"
#include "platform/shared_library.hpp"

namespace engine::backends {
namespace {

constexpr const char* entry_name = "engine_plugin_entry";
constexpr const char* rebuild = "Rebuild the plugin against this engine's SDK, or ask its author.";

// Windows has no search path that is safe to use, so there a plugin's libraries have a folder named after it.
std::string how_to_provide(const std::filesystem::path& plugin, std::string_view library) {
  if (platform::is_windows) return format("Put {} into {}.", library, (plugin.parent_path() / plugin.stem()).string());
  return format("Install the package that has {}, or add its folder to LD_LIBRARY_PATH.", library);
}

kit::Problem explain_refusal(const std::filesystem::path& plugin, const platform::LoadError& error) {
  using enum platform::LoadError::Cause;
  switch (error.cause()) {
    case missing_symbol:
      return {"missing_symbol", error.what(),
              "Install the versions of its libraries that the plugin was built for, or rebuild it here."};
    case missing_dependency:
      return {"missing_dependency", error.what(), how_to_provide(plugin, error.detail())};
    case old_dependency:
      return {"dependency_too_old", error.what(),
              platform::is_windows ? "Install the plugin again, with the DLLs that came with it, or update its driver."
                                   : "If that library is not the system's own, take its folder out of LD_LIBRARY_PATH; "
                                     "otherwise rebuild the plugin on this system."};
    case no_memory:
      return {ENGINE_REASON_OUT_OF_MEMORY, error.what(), "Raise it with `ulimit -v`."};
    default:
      return {"load_failed", error.what(),
              platform::is_windows ? "Install the plugin again."
                                   : "Install the plugin again, on a file system that is not mounted noexec."};
  }
}

platform::SharedLibrary load_library(const std::filesystem::path& path) {
  const std::filesystem::path plugin = std::filesystem::absolute(path);
  try {
    return platform::SharedLibrary(plugin);
  } catch (const platform::LoadError& error) {
    throw kit::Error(explain_refusal(plugin, error));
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
  const auto entry = reinterpret_cast<decltype(&engine_plugin_entry)>(load_library(path).find(entry_name));
  if (entry == nullptr) {
    throw kit::Error("no_entry_point", format("{} does not export {}", path.string(), entry_name),
                     "If it is a library that a plugin needs, move it out of the plugin folder; a plugin must export "
                     "that function with C linkage.");
  }
  const EnginePlugin* table = entry(ENGINE_PLUGIN_ABI_MAJOR, ENGINE_PLUGIN_ABI_MINOR);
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
