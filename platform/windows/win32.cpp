#include "platform/windows/win32.hpp"

#include <array>

namespace engine::platform {

std::wstring widen(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), wide.data(),
                                  static_cast<int>(wide.size())));
  return wide;
}

std::string narrow(std::wstring_view text) {
  constexpr int most_bytes_a_unit = 3;
  std::string bytes(text.size() * most_bytes_a_unit, '\0');
  bytes.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), bytes.data(),
                                   static_cast<int>(bytes.size()), nullptr, nullptr));
  return bytes;
}

std::string error_text(DWORD code) {
  std::array<wchar_t, 512> words{};
  const DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  std::string text =
      narrow({words.data(), FormatMessageW(flags, nullptr, code, 0, words.data(), words.size(), nullptr)});
  text.erase(text.find_last_not_of(". \r\n") + 1);
  return text.empty() ? "Windows error " + std::to_string(code) : text;
}

}  // namespace engine::platform
