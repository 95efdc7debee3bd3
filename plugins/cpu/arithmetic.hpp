#pragma once

#include <cstddef>

namespace engine::cpu {

constexpr size_t cache_line_bytes = 64;

constexpr size_t divide_up(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }
constexpr size_t round_up(size_t value, size_t multiple) { return divide_up(value, multiple) * multiple; }

}  // namespace engine::cpu
