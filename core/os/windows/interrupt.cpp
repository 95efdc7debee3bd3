#include "core/os/interrupt.hpp"

#include <atomic>

#include "platform/windows/win32.hpp"

namespace engine::os {
namespace {

std::atomic<bool> interrupted = false;

BOOL WINAPI note_interrupt(DWORD event) {
  if (event != CTRL_C_EVENT) return FALSE;
  interrupted = true;
  return TRUE;
}

}  // namespace

// Windows keeps the earlier handlers itself. Ctrl-C ends a read of the console, and never any other call.
struct InterruptCatcher::Handler {};

InterruptCatcher::InterruptCatcher(WaitingCalls /*calls*/) { SetConsoleCtrlHandler(note_interrupt, TRUE); }

InterruptCatcher::~InterruptCatcher() { SetConsoleCtrlHandler(note_interrupt, FALSE); }

bool take_interrupt() { return interrupted.exchange(false); }

}  // namespace engine::os
