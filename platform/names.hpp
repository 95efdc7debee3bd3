// What each system calls things.
#pragma once

namespace engine::platform {

#ifdef _WIN32
inline constexpr bool is_windows = true;
#else
inline constexpr bool is_windows = false;
#endif

inline constexpr const char* program_suffix = is_windows ? ".exe" : "";
inline constexpr const char* library_suffix = is_windows ? ".dll" : ".so";
inline constexpr const char* null_device = is_windows ? "NUL" : "/dev/null";

}  // namespace engine::platform
