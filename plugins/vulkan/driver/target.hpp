#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace engine::vulkan {

/// Each includes those before it.
enum class Tier { base, integer_dot, cooperative_matrix };

constexpr std::array<std::string_view, 3> tier_names{"base", "integer_dot", "cooperative_matrix"};

constexpr uint32_t page_tokens = 32;  ///< PAGE in attention.glsl

struct MatrixShape {
  uint32_t m = 0;
  uint32_t n = 0;
  uint32_t k = 0;
};

/// All of a device that the choice of shaders and of their shapes depends on.
struct Target {
  Tier tier = Tier::base;
  uint32_t subgroup = 0;
  uint32_t most_threads = 0;  ///< in a workgroup; a power of two
  uint32_t most_workgroups = 0;
  uint32_t shared_bytes = 0;
  uint32_t cores = 0;  ///< multiprocessors or compute units; a guess where the driver does not tell
  uint64_t largest_buffer = 0;
  uint64_t submission_work = 0;  ///< multiply-adds
  MatrixShape matrix;
};

template <typename Integer>
constexpr Integer divide_up(Integer a, std::type_identity_t<Integer> b) {
  return (a + b - 1) / b;
}

template <typename Integer>
constexpr Integer round_up(Integer a, std::type_identity_t<Integer> b) {
  return divide_up(a, b) * b;
}

}  // namespace engine::vulkan
