// Every std::string here is UTF-8, and libstdc++ takes it for that when it makes a path, but only since GCC 12.3 (bug
// 95048). Before, path::string() gives UTF-8 while the constructor reads one character a byte, through
// std::codecvt<wchar_t, char, mbstate_t>::do_in. With such a compiler, the linker puts this function in its place.
#include <algorithm>
#include <locale>

#include "platform/windows/win32.hpp"

namespace engine::platform {

std::codecvt_base::result decode_utf8(const void* facet, std::mbstate_t& state, const char* from, const char* from_end,
                                      const char*& from_next, wchar_t* to, const wchar_t* to_end,
                                      wchar_t*& to_next) asm("__wrap__ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_");

std::codecvt_base::result decode_utf8(const void* /*facet*/, std::mbstate_t& /*state*/, const char* from,
                                      const char* from_end, const char*& from_next, wchar_t* to, const wchar_t* to_end,
                                      wchar_t*& to_next) {
  const std::wstring wide = widen({from, from_end});
  const bool fits = std::ssize(wide) <= to_end - to;
  from_next = fits ? from_end : from;
  to_next = fits ? std::copy(wide.begin(), wide.end(), to) : to;
  return fits ? std::codecvt_base::ok : std::codecvt_base::partial;
}

}  // namespace engine::platform
