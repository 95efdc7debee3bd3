#include "core/os/piped_input.hpp"

#include "platform/windows/win32.hpp"

namespace engine::os {

PipedInput wait_for_piped_input(int milliseconds) {
  const HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
  const DWORD type = GetFileType(input);
  if (type != FILE_TYPE_PIPE) return type == FILE_TYPE_DISK ? PipedInput::ready : PipedInput::none;
  // An anonymous pipe cannot be waited for. Looking into it fails once it has ended.
  const ULONGLONG deadline = GetTickCount64() + milliseconds;
  for (DWORD waiting = 0; PeekNamedPipe(input, nullptr, 0, nullptr, &waiting, nullptr) != 0 && waiting == 0; Sleep(5)) {
    if (GetTickCount64() >= deadline) return PipedInput::idle;
  }
  return PipedInput::ready;
}

}  // namespace engine::os
