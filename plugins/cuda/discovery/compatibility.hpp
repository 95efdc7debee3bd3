// Which of NVIDIA's libraries suit a card and its driver, and how to get one that does. Nothing here touches the
// machine.
#pragma once

#include <variant>
#include <vector>

#include "plugins/cuda/discovery/diagnosis.hpp"
#include "plugins/cuda/driver/nvrtc.hpp"

namespace engine::cuda {

enum class Component { nvrtc, cublas, curand };

/// "nvrtc", as in file, package and option names and in reasons.
std::string key_of(Component component);
/// "NVRTC"
std::string name_of(Component component);

/// One copy of a library, as it behaved when loaded.
struct Installation {
  std::string path;
  int version = 0;
  int toolkit = 0;                 ///< the CUDA version that it belongs to; 0 if that cannot be told
  std::vector<int> architectures;  ///< that an NVRTC compiles for, ascending
  std::string failure;             ///< why it does not work at all
  bool lacks_builtins = false;
};

/// What a library has to suit.
struct Platform {
  Card card;
  int driver_version = 0;
  std::string data_folder;
};

struct Fit {
  CodeTarget code;   ///< for NVRTC
  int distance = 0;  ///< 0 for a library that none could better
};

std::variant<Fit, kit::Problem> judge(Component component, const Installation& library, const Platform& platform);

kit::Problem explain_absence(Component component, const Platform& platform);

/// The driver would not load what that NVRTC made.
kit::Problem explain_rejected_code(const Installation& nvrtc, const CodeTarget& code, const Platform& platform,
                                   Result result);

/// The warning for a card that is reached only through PTX.
kit::Problem explain_ptx(const Installation& nvrtc, const CodeTarget& code, const Platform& platform);

}  // namespace engine::cuda
