#pragma once

#include <map>

#include "plugins/cuda/discovery/compatibility.hpp"
#include "plugins/cuda/discovery/settings.hpp"
#include "plugins/cuda/driver/disk_cache.hpp"

namespace engine::cuda {

struct Choice {
  Installation library;
  CodeTarget code;
};

/// The copies of NVRTC, cuBLAS and cuRAND on this machine. They are slow to load, so each is tried only when needed,
/// and one that works is remembered on disk until its files change.
class LibraryShelf {
 public:
  LibraryShelf(const kit::Host& host, Settings settings);

  /// The copy that suits best, or what is wrong with the first that was found.
  std::variant<Choice, kit::Problem> choose(Component component, const Platform& platform);

  const LibraryOption& option(Component component) const;

  /// An empty kernel, to see whether the driver takes that NVRTC's code.
  std::string trial_image(const Choice& nvrtc) const;

 private:
  const Installation& examine(Component component, const std::string& path);

  kit::Host host_;
  Settings settings_;
  DiskCache cache_;
  std::vector<std::string> folders_;
  std::map<std::pair<Component, std::string>, Installation> examined_;
};

}  // namespace engine::cuda
