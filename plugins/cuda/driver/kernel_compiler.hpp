#pragma once

#include <mutex>
#include <optional>

#include "plugins/cuda/driver/compiler.hpp"
#include "plugins/cuda/driver/disk_cache.hpp"
#include "plugins/cuda/driver/nvrtc.hpp"

namespace engine::cuda {

/// An NVRTC, and what it makes for one card.
struct Toolchain {
  std::string nvrtc_path;
  int nvrtc_version = 0;
  std::string nvrtc_build;  ///< tells apart the builds of one version
  CodeTarget code;
};

/// The highest tier that code for the architecture may use.
int tier_of(int architecture);

/// The limits of the card, lowered to those of an older generation if `highest_tier` asks for one.
Target cap_target(Target card, int highest_tier);

/// For an NVRTC that has worked before. Throws `nvrtc_broken`.
Nvrtc load_nvrtc(const std::string& path);

/// NVRTC is large, so it is loaded only when the cache misses.
class KernelCompiler final : public Compiler {
 public:
  KernelCompiler(Toolchain toolchain, int tier, DiskCache cache);

  std::string compile(const ModuleSpec& spec) const override;

 private:
  const Nvrtc& nvrtc() const;

  Toolchain toolchain_;
  int tier_;
  DiskCache cache_;
  std::string shared_key_;
  mutable std::mutex loading_;
  mutable std::optional<Nvrtc> nvrtc_;
};

}  // namespace engine::cuda
