#include "core/os/program.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <string_view>
#include <tuple>

namespace engine::os {
namespace {

// Or the next file to be opened would take the stream's number, and get its output. The stand-in still refuses to be
// written to.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) == -1) std::ignore = open("/dev/null", O_RDONLY);
  }
}

void on_bus_error(int number, siginfo_t* details, void* /*context*/) {
  if (details->si_code != BUS_ADRERR) {
    std::signal(number, SIG_DFL);
    std::raise(number);
    return;
  }
  constexpr std::string_view message =
      "error: a file that is in use, such as the model, was cut short or can no longer be read\n";
  std::ignore = write(STDERR_FILENO, message.data(), message.size());
  _exit(1);
}

}  // namespace

std::span<char* const> start_program(int count, char** arguments) {
  fill_closed_streams();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
  return {arguments, static_cast<size_t>(count)};
}

}  // namespace engine::os
