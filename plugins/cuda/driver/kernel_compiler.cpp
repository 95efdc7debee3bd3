#include "plugins/cuda/driver/kernel_compiler.hpp"

#include <algorithm>
#include <engine/kit/error.hpp>

namespace engine::cuda {
namespace {

struct Tier {
  int number;
  int block_shared_bytes;  ///< the least among the cards of the tier
};

constexpr Tier tiers[] = {{70, 96 << 10}, {75, 64 << 10}, {80, 99 << 10}, {90, 99 << 10}};

const Tier& highest_tier_up_to(int architecture) {
  const Tier* highest = tiers;
  for (const Tier& tier : tiers) {
    if (tier.number <= architecture) highest = &tier;
  }
  return *highest;
}

const SourceFile& find_source(const std::string& name) {
  for (const SourceFile& source : kernel_sources()) {
    if (source.name == name) return source;
  }
  throw kit::Error(ENGINE_REASON_INTERNAL, "there is no kernel file " + name);
}

std::vector<SourceFile> headers() {
  std::vector<SourceFile> files;
  for (const SourceFile& source : kernel_sources()) {
    if (std::string_view(source.name).ends_with(".cuh")) files.push_back(source);
  }
  return files;
}

}  // namespace

int tier_of(int architecture) { return highest_tier_up_to(architecture).number; }

Target cap_target(Target card, int highest_tier) {
  const Tier& cap = highest_tier_up_to(highest_tier);
  if (cap.number >= card.tier) return card;
  return {cap.number, card.multiprocessors, std::min(card.block_shared_bytes, cap.block_shared_bytes)};
}

KernelCompiler::KernelCompiler(Toolchain toolchain, int tier, DiskCache cache)
    : toolchain_(std::move(toolchain)), tier_(tier), cache_(std::move(cache)) {
  std::string all =
      version_text(toolchain_.nvrtc_version) + '\0' + toolchain_.nvrtc_build + '\0' + toolchain_.code.name();
  for (const SourceFile& source : kernel_sources()) all.append(1, '\0').append(source.name).append(digest(source.text));
  shared_key_ = digest(all);
}

std::string KernelCompiler::compile(const ModuleSpec& spec) const {
  std::vector<std::string> options = {"-std=c++17", "-default-device", "-DTIER=" + std::to_string(tier_)};
  for (const std::string& define : spec.defines) options.push_back("-D" + define);
  std::string command = spec.file;
  for (const std::string& option : options) command += " " + option;

  const std::string key = shared_key_ + command;
  if (auto image = cache_.read(key)) return std::move(*image);

  Nvrtc::Output output = nvrtc().compile(find_source(spec.file), headers(), toolchain_.code, options);
  if (output.image.empty()) {
    throw kit::Error("kernel_compile_failed",
                     "NVRTC " + version_text(toolchain_.nvrtc_version) + " could not compile " + command + " for " +
                         toolchain_.code.name() + ":\n" + output.log,
                     "Please report this. Another NVRTC (--option nvrtc=PATH) or --backend vulkan may work.",
                     output.status);
  }
  cache_.write(key, output.image);
  return std::move(output.image);
}

const Nvrtc& KernelCompiler::nvrtc() const {
  const std::lock_guard lock(loading_);
  return nvrtc_ ? *nvrtc_ : nvrtc_.emplace(load_nvrtc(toolchain_.nvrtc_path));
}

Nvrtc load_nvrtc(const std::string& path) {
  try {
    return Nvrtc(path);
  } catch (const LoadError& error) {
    throw kit::Error("nvrtc_broken", std::string("NVRTC does not load: ") + error.what(), "Install it again.");
  }
}

}  // namespace engine::cuda
