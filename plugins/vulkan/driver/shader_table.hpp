#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace engine::vulkan {

struct Shader {
  std::string_view name;
  std::span<const uint32_t> words;
};

/// The SPIR-V that the build embedded.
std::span<const Shader> shader_table();

}  // namespace engine::vulkan
