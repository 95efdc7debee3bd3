// Windows's own header, and what every caller of it needs. Only files in windows/ folders include this.
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <memory>
#include <string>
#include <string_view>

namespace engine::platform {

/// Between UTF-8 and UTF-16. What is invalid becomes U+FFFD.
std::wstring widen(std::string_view text);
std::string narrow(std::wstring_view text);

/// The system's words for an error code, without their full stop.
std::string error_text(DWORD code = GetLastError());

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

/// Null for either of the two values that mean failure.
inline Handle own(HANDLE handle) { return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

}  // namespace engine::platform
