#pragma once

#include <cstring>
#include <filesystem>
#include <map>

#include "plugins/vulkan/driver/device.hpp"

namespace engine::vulkan {

constexpr uint32_t push_constant_bytes = 128;  ///< every device has this many

/// A shader with its specialisation constants.
struct Kernel {
  /// `settings` is a struct of 32-bit fields: the shader's constants in order, from id 2 on.
  template <typename Settings>
  Kernel(std::string_view shader, uint32_t threads, const Settings& settings)
      : shader(shader), threads(threads), constants(sizeof(Settings) / 4) {
    static_assert(alignof(Settings) == 4);
    std::memcpy(constants.data(), &settings, sizeof(Settings));
  }

  auto operator<=>(const Kernel&) const = default;

  std::string_view shader;
  uint32_t threads;
  std::vector<uint32_t> constants;
};

/// Compiles each kernel when it is first needed, through a cache that is kept on disk.
class Pipelines {
 public:
  Pipelines(const Device& device, const kit::Host& host);

  VkPipelineLayout layout() const { return layout_.get(); }
  VkPipeline get(const Kernel& kernel);

  /// Writes the cache if it has grown. A cache that cannot be written only costs time, so this never fails.
  void save();

 private:
  VkShaderModule module_of(std::string_view shader);
  Owned<VkPipeline> compile(const Kernel& kernel);

  const Device& device_;
  kit::Host host_;
  std::filesystem::path cache_file_;
  size_t saved_bytes_ = 0;
  bool compiled_ = false;
  Owned<VkPipelineCache> cache_;
  Owned<VkPipelineLayout> layout_;
  std::map<std::string_view, Owned<VkShaderModule>> modules_;
  std::map<Kernel, Owned<VkPipeline>> pipelines_;
};

}  // namespace engine::vulkan
