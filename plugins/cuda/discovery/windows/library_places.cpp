#include "platform/environment.hpp"
#include "platform/folders.hpp"
#include "plugins/cuda/discovery/library_search.hpp"

namespace engine::cuda {

using platform::add_matches;
using Texts = std::vector<std::string>;

// CUDA 13 moved its libraries from bin into a folder below it.
void add_wheels(Texts& folders, const std::string& packages) {
  for (const char* pattern : {"/nvidia/*/bin/x86_64", "/nvidia/*/bin"}) add_matches(folders, packages, pattern);
}

void add_prefix(Texts& folders, const std::string& prefix) {
  for (const char* pattern : {"/bin/x64", "/bin", "/Library/bin/x64", "/Library/bin"}) {
    add_matches(folders, prefix, pattern);
  }
  add_wheels(folders, prefix + "/Lib/site-packages");
}

void add_usual_folders(Texts& folders, const std::string& /*root*/) {
  Texts prefixes;
  for (const auto& [name, pattern] : {std::pair("ProgramFiles", "/NVIDIA GPU Computing Toolkit/CUDA/v*"),
                                      {"LOCALAPPDATA", "/Programs/Python/Python3*"},
                                      {"USERPROFILE", "/miniforge3"},
                                      {"USERPROFILE", "/miniconda3"},
                                      {"USERPROFILE", "/anaconda3"}}) {
    if (const auto folder = platform::variable(name)) add_matches(prefixes, *folder, pattern);
  }
  for (const std::string& prefix : prefixes) add_prefix(folders, prefix);
}

}  // namespace engine::cuda
