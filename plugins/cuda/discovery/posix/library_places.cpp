#include <algorithm>

#include "platform/environment.hpp"
#include "platform/folders.hpp"
#include "platform/posix/system_files.hpp"
#include "plugins/cuda/discovery/library_search.hpp"

namespace engine::cuda {
namespace {

using platform::add_matches;
using Texts = std::vector<std::string>;

void add_loader_folders(Texts& folders, const std::string& root) {
  Texts files;
  add_matches(files, root, "/etc/ld.so.conf.d/*");
  std::sort(files.begin(), files.end());
  files.push_back(root + "/etc/ld.so.conf");
  for (const std::string& file : files) {
    for (const std::string& line : platform::lines_of(file)) {
      if (line.starts_with('/')) add_matches(folders, root + line.substr(0, line.find_first_of(" \t\r#")));
    }
  }
}

}  // namespace

void add_wheels(Texts& folders, const std::string& packages) { add_matches(folders, packages, "/nvidia/*/lib"); }

void add_prefix(Texts& folders, const std::string& prefix) {
  for (const char* pattern :
       {"/lib64", "/lib", "/targets/*/lib", "/lib/python3*/site-packages/nvidia/*/lib",
        "/lib64/python3*/site-packages/nvidia/*/lib", "/lib/python3*/dist-packages/nvidia/*/lib"}) {
    add_matches(folders, prefix, pattern);
  }
}

void add_usual_folders(Texts& folders, const std::string& root) {
  add_loader_folders(folders, root);
  Texts prefixes;
  for (const char* pattern : {"/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/usr/local/nvidia", "/usr/local",
                              "/usr", "/usr/lib/wsl", "/run/opengl-driver", "/opt/conda"}) {
    add_matches(prefixes, root, pattern);
  }
  if (const std::string home = platform::variable("HOME").value_or(""); !home.empty()) {
    for (const char* name : {"/.local", "/miniforge3", "/miniconda3", "/anaconda3"}) add_matches(prefixes, home, name);
  }
  for (const std::string& prefix : prefixes) add_prefix(folders, prefix);
  for (const char* pattern :
       {"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib/x86_64-linux-gnu/nvidia/current",
        "/usr/lib/aarch64-linux-gnu/nvidia/current"}) {
    add_matches(folders, root, pattern);
  }
}

}  // namespace engine::cuda
