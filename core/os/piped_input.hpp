#pragma once

namespace engine::os {

enum class PipedInput {
  none,   ///< Standard input is a terminal or another device, or is closed.
  ready,  ///< It is a file, or a pipe that has data or has ended.
  idle,   ///< It is a pipe that stayed silent: its writer is slow, or it was only inherited.
};

PipedInput wait_for_piped_input(int milliseconds);

}  // namespace engine::os
