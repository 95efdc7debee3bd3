#include "platform/environment.hpp"

#include "platform/windows/win32.hpp"

namespace engine::platform {
namespace {

constexpr DWORD longest_text = 32768;  // of a variable or a path, with its terminator

}  // namespace

std::optional<std::string> variable(const char* name) {
  const std::wstring wide_name = widen(name);
  std::wstring value(longest_text, L'\0');
  SetLastError(ERROR_SUCCESS);
  value.resize(GetEnvironmentVariableW(wide_name.c_str(), value.data(), longest_text));
  if (value.empty() && GetLastError() == ERROR_ENVVAR_NOT_FOUND) return std::nullopt;
  return narrow(value);
}

std::filesystem::path own_file() {
  static const wchar_t within = 0;
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT, &within,
                     &module);
  std::wstring path(longest_text, L'\0');
  path.resize(GetModuleFileNameW(module, path.data(), longest_text));
  return path;
}

}  // namespace engine::platform
