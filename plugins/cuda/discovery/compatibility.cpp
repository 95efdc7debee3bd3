#include "plugins/cuda/discovery/compatibility.hpp"

#include <algorithm>
#include <filesystem>

#include "plugins/cuda/driver/device_api.hpp"
#include "plugins/cuda/driver/library_names.hpp"

namespace engine::cuda {
namespace {

using kit::Problem;

constexpr int first_major_without_volta = 13;
constexpr int turing = 75;
constexpr int blackwell = 100;
constexpr int first_toolkit_with_blackwell = 12080;
constexpr const char* python = platform::is_windows ? "python" : "python3";

int major_of(int version) { return version / 1000; }

std::string shell_quoted(const std::string& text) {
  if (platform::is_windows) return '"' + text + '"';  // no file's name holds one there
  std::string quoted = "'";
  for (const char character : text) quoted += character == '\'' ? std::string("'\\''") : std::string(1, character);
  return quoted + "'";
}

// Each library gets a folder of its own, since pip replaces the whole of a target's nvidia/ folder.
std::string install_remedy(Component component, const Platform& platform) {
  const int driver_major = major_of(platform.driver_version);
  const int major =
      platform.card.architecture < turing ? std::min(driver_major, first_major_without_volta - 1) : driver_major;
  std::string package = (component == Component::nvrtc ? "nvidia-cuda-" : "nvidia-") + key_of(component);
  if (major < first_major_without_volta) package += "-cu" + std::to_string(major);
  if (component == Component::nvrtc && major == driver_major) {
    package += "<" + version_text(platform.driver_version + 10);
  } else if (component == Component::cublas) {
    package += "<" + std::to_string(major + 1);
  }
  std::filesystem::path folder = platform.data_folder + "/cuda/" + key_of(component) + "-" + std::to_string(major);
  return std::string("Run: ") + python + " -m pip install --upgrade --no-deps --target " +
         shell_quoted(folder.make_preferred().string()) + " " + shell_quoted(package);
}

Problem make_problem(Component component, const char* fault, const std::string& message, const Platform& platform) {
  const char* loss = component == Component::cublas   ? ", so long prompts are read more slowly"
                     : component == Component::curand ? ", so the random op uses a plainer kernel; text is no slower"
                                                      : "";
  return {key_of(component) + "_" + fault, message + loss, install_remedy(component, platform)};
}

std::string describe(Component component, const Installation& library) {
  return name_of(component) + (library.version > 0 ? " " + version_text(library.version) : "") + " at " + library.path;
}

std::string describe_driver(const Platform& platform) {
  return "the driver, which is for CUDA " + version_text(platform.driver_version);
}

std::string describe_card(const Platform& platform) {
  return platform.card.name + ", " + describe_architecture(platform.card.architecture);
}

std::variant<Fit, Problem> judge_nvrtc(const Installation& nvrtc, const Platform& platform) {
  const auto refuse = [&](const char* fault, const std::string& why) {
    return make_problem(Component::nvrtc, fault, describe(Component::nvrtc, nvrtc) + why, platform);
  };
  if (nvrtc.version > 0 && nvrtc.version < oldest_cuda) {
    return refuse("too_old", " is too old; the kernels need " + version_text(oldest_cuda) + " or newer");
  }
  if (nvrtc.lacks_builtins) return refuse("builtins_missing", " lacks " + builtins_file(nvrtc.version));
  if (!nvrtc.failure.empty()) return refuse("broken", " does not work: " + nvrtc.failure);

  const int card = platform.card.architecture;
  const std::vector<int>& listed = nvrtc.architectures;
  const auto above = std::upper_bound(listed.begin(), listed.end(), card);
  if (above == listed.begin()) {
    return refuse("too_new", " no longer compiles for " + describe_card(platform) +
                                 (card < turing ? ", which works through NVRTC 12" : ""));
  }
  if (major_of(nvrtc.version) > major_of(platform.driver_version)) {
    return refuse("too_new", " is too new for " + describe_driver(platform));
  }

  // A driver loads the CUBINs of a later minor version as a rule, but never its PTX.
  const int ahead = nvrtc.version > platform.driver_version ? 1 : 0;
  const int nearest = *(above - 1);
  const int first_of_family = card / 10 * 10;  // whose code runs on the rest, unlike that of the embedded chips
  if (nearest == card) return Fit{{card}, ahead};
  if (std::binary_search(listed.begin(), above, first_of_family)) return Fit{{first_of_family}, 2 + ahead};
  if (ahead == 0) return Fit{{nearest, true}, 4};
  return refuse("too_new", " can make only PTX for " + describe_card(platform) + ", and that is too new for " +
                               describe_driver(platform));
}

std::variant<Fit, Problem> judge_math_library(Component component, const Installation& library,
                                              const Platform& platform) {
  const auto refuse = [&](const char* fault, const std::string& why) {
    return make_problem(component, fault, describe(component, library) + why, platform);
  };
  const int card = platform.card.architecture;
  if (!library.failure.empty()) return refuse("broken", " does not work: " + library.failure);
  if (major_of(library.toolkit) > major_of(platform.driver_version)) {
    return refuse("mismatch", " is too new for " + describe_driver(platform));
  }
  if (card < turing && major_of(library.toolkit) >= first_major_without_volta) {
    return refuse("mismatch", " no longer supports " + describe_card(platform));
  }
  if (component == Component::cublas &&
      library.toolkit < (card >= blackwell ? first_toolkit_with_blackwell : oldest_cuda)) {
    return refuse("mismatch", " is too old for " + describe_card(platform));
  }
  return Fit{};
}

}  // namespace

std::string key_of(Component component) {
  return component == Component::nvrtc ? "nvrtc" : component == Component::cublas ? "cublas" : "curand";
}

std::string name_of(Component component) {
  return component == Component::nvrtc ? "NVRTC" : component == Component::cublas ? "cuBLAS" : "cuRAND";
}

std::variant<Fit, Problem> judge(Component component, const Installation& library, const Platform& platform) {
  return component == Component::nvrtc ? judge_nvrtc(library, platform)
                                       : judge_math_library(component, library, platform);
}

Problem explain_absence(Component component, const Platform& platform) {
  const char* role =
      component == Component::nvrtc ? ", which compiles the kernels and does not come with the driver," : "";
  return make_problem(component, "missing", name_of(component) + role + " was not found", platform);
}

Problem explain_rejected_code(const Installation& nvrtc, const CodeTarget& code, const Platform& platform,
                              Result result) {
  const std::string message = "the " + code.name() + " code of " + describe(Component::nvrtc, nvrtc) + " got " +
                              describe_result(result) + " from " + describe_driver(platform);
  Problem problem =
      nvrtc.version > platform.driver_version          ? make_problem(Component::nvrtc, "too_new", message, platform)
      : code.architecture < platform.card.architecture ? make_problem(Component::nvrtc, "too_old", message, platform)
                                                       : explain_broken_driver(message);
  problem.vendor_code = result;
  return problem;
}

Problem explain_ptx(const Installation& nvrtc, const CodeTarget& code, const Platform& platform) {
  return make_problem(Component::nvrtc, "too_old",
                      describe(Component::nvrtc, nvrtc) + " does not know " + describe_card(platform) +
                          ", so the driver translates " + code.name() + " code, which makes the first start slower",
                      platform);
}

}  // namespace engine::cuda
