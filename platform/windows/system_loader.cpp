// Windows's usual search includes the working directory and PATH. Here a bare name is looked for only in System32, and
// what FOLDER\NAME.dll needs also in FOLDER and FOLDER\NAME.
#include "platform/system_loader.hpp"

#include <vector>

#include "platform/shared_library.hpp"
#include "platform/windows/win32.hpp"

namespace engine::platform {
namespace {

namespace fs = std::filesystem;

fs::path private_folder(const fs::path& library) { return library.parent_path() / library.stem(); }

/// While it exists, the library's private folder is searched, and a failure opens no dialog.
class LoaderSettings {
 public:
  explicit LoaderSettings(const fs::path& library) {
    SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &error_mode_);
    std::error_code ignored;
    if (library.is_absolute() && fs::is_directory(private_folder(library), ignored)) {
      folder_ = AddDllDirectory(private_folder(library).c_str());
    }
    if (library.is_absolute()) flags_ |= LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_USER_DIRS;
  }
  ~LoaderSettings() {
    if (folder_ != nullptr) RemoveDllDirectory(folder_);
    SetThreadErrorMode(error_mode_, nullptr);
  }
  LoaderSettings(const LoaderSettings&) = delete;
  LoaderSettings& operator=(const LoaderSettings&) = delete;

  int flags() const { return flags_; }

 private:
  DWORD error_mode_ = 0;
  DLL_DIRECTORY_COOKIE folder_ = nullptr;
  int flags_ = LOAD_LIBRARY_SEARCH_SYSTEM32;
};

// The loader does not say which library it missed, so the import table has to.
std::vector<std::string> imports_of(const fs::path& library) {
  const HMODULE module = LoadLibraryExW(library.c_str(), nullptr, DONT_RESOLVE_DLL_REFERENCES);
  if (module == nullptr) return {};
  const auto* image = reinterpret_cast<const char*>(module);
  const auto* start = reinterpret_cast<const IMAGE_DOS_HEADER*>(image);
  const auto* headers = reinterpret_cast<const IMAGE_NT_HEADERS*>(image + start->e_lfanew);
  const DWORD table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  std::vector<std::string> names;
  for (const auto* entry = reinterpret_cast<const IMAGE_IMPORT_DESCRIPTOR*>(image + table);
       table != 0 && entry->Name != 0; ++entry) {
    names.emplace_back(image + entry->Name);
  }
  FreeLibrary(module);
  return names;
}

bool is_provided(const std::string& name, const fs::path& library) {
  std::error_code ignored;
  if (fs::exists(library.parent_path() / name, ignored) || fs::exists(private_folder(library) / name, ignored)) {
    return true;
  }
  const HMODULE module = LoadLibraryExW(widen(name).c_str(), nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  return module != nullptr && FreeLibrary(module) != 0;
}

LoadError explain(const fs::path& library, DWORD code) {
  using enum LoadError::Cause;
  if (code == ERROR_BAD_EXE_FORMAT) return {other, library, "it, or a library that it needs, is not a 64-bit DLL"};
  if (code == ERROR_PROC_NOT_FOUND) return {old_dependency, library, "one that it needs lacks a function"};
  if (code != ERROR_MOD_NOT_FOUND) return {other, library, error_text(code)};
  if (std::error_code ignored; !library.is_absolute() || !fs::exists(library, ignored)) return {absent, library};
  for (const std::string& name : imports_of(library)) {
    if (!is_provided(name, library)) return {missing_dependency, library, name};
  }
  return {missing_dependency, library, "a DLL that one of its own DLLs needs"};
}

}  // namespace

void run_loader(const fs::path& library, const std::function<void(int)>& load) {
  const LoaderSettings settings(library);
  try {
    load(settings.flags());
  } catch (const std::system_error& error) {
    throw explain(library, error.code().value());
  }
}

}  // namespace engine::platform
