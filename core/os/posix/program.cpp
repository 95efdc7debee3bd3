#include "core/os/program.hpp"

#include <csignal>

namespace engine::os {

std::span<char* const> start_program(int count, char** arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return {arguments, static_cast<size_t>(count)};
}

}  // namespace engine::os
