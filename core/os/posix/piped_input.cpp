#include "core/os/piped_input.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

namespace engine::os {

PipedInput wait_for_piped_input(int milliseconds) {
  struct stat status{};
  if (fstat(STDIN_FILENO, &status) != 0) return PipedInput::none;
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode)) return PipedInput::none;
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
  return poll(&input, 1, milliseconds) > 0 ? PipedInput::ready : PipedInput::idle;
}

}  // namespace engine::os
