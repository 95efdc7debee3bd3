// The step of plugin.h, and what bounds it, as plain C++ data that owns its memory.
#pragma once

#include <cstddef>
#include <engine/kit/model.hpp>
#include <engine/kit/sampling.hpp>
#include <optional>
#include <vector>

namespace engine::kit {

struct Limits {
  Counts counts;
  uint32_t context = 0;
  uint32_t page_size = 0;
};

struct StateSize {
  std::vector<uint32_t> pages;  ///< for each pool
  uint32_t slots = 0;
};

struct Sequence {
  uint32_t tokens = 0;
  uint32_t past = 0;
  std::vector<std::vector<uint32_t>> page_tables = {};  ///< for each pool
  uint32_t source_slot = none;
  uint32_t destination_slot = none;
};

struct Copy {
  uint32_t pool = 0;  ///< `none` copies a slot
  uint32_t source = 0;
  uint32_t destination = 0;
};

using Bytes = std::vector<std::byte>;

template <typename T>
Bytes to_bytes(const std::vector<T>& elements) {
  const auto* first = reinterpret_cast<const std::byte*>(elements.data());
  return Bytes(first, first + elements.size() * sizeof(T));
}

struct Step {
  uint32_t program = 0;
  std::vector<Sequence> sequences;
  std::vector<Copy> copies;
  std::vector<Bytes> inputs;
  std::vector<uint32_t> wanted;
  std::optional<Sampling> sampling;  ///< only if Executor::can_sample took every row

  Counts counts() const;
};

/// Throws `invalid_argument` if the step breaks a rule or a limit. The glue calls it before an executor sees a step.
void validate(const Step& step, const Model& model, const Limits& limits, const StateSize& state);

}  // namespace engine::kit
