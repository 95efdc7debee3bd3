#pragma once

#include <engine/kit/scratch.hpp>
#include <engine/kit/step.hpp>

#include "constants.hpp"
#include "kernels/kernels.hpp"
#include "thread_pool.hpp"

namespace engine::cpu {

/// The shapes of a program's values: in one step, or at most.
struct Outline {
  const Kernels& kernels;
  Constants& constants;
  const kit::Program& program;
  kit::Counts counts;

  size_t rows(kit::ValueId value) const { return program.values[value].rows(counts); }
  size_t width(kit::ValueId value) const { return program.values[value].width(); }
  const PackedMatrix& matrix(kit::ValueId value) const { return constants.matrix(program.values[value].constant); }
};

/// What a task sees of the step that it runs in.
struct Frame : Outline {
  ThreadPool& pool;
  const kit::ScratchLayout& layout;
  std::byte* scratch;
  const kit::Step& step;

  /// Null for `none`.
  float* floats(kit::ValueId value) const {
    if (value == kit::none) return nullptr;
    const uint32_t constant = program.values[value].constant;
    return constant == kit::none ? reinterpret_cast<float*>(scratch + layout.offsets[value])
                                 : constants.floats(constant);
  }
  const int32_t* integers(kit::ValueId value) const { return reinterpret_cast<const int32_t*>(floats(value)); }

  RowNorm row_norm(const kit::Norm& norm) const {
    return {norm.centred, norm.epsilon, floats(norm.weight), floats(norm.bias)};
  }

  /// A row of a value, which goes through `spare` if there is a norm.
  const float* normalised_row(kit::ValueId value, size_t row, const std::optional<kit::Norm>& norm,
                              float* spare) const {
    const float* x = floats(value) + row * width(value);
    if (!norm) return x;
    kernels.normalise(x, width(value), row_norm(*norm), spare);
    return spare;
  }
};

/// Working memory for one task at a time: a part that the threads share, and a part for each.
struct WorkspaceSize {
  size_t shared = 0;
  size_t each_thread = 0;
};

struct Workspace {
  std::byte* shared;
  std::byte* threads;
  size_t each_thread;

  float* floats_of(unsigned thread) const { return reinterpret_cast<float*>(threads + thread * each_thread); }
};

}  // namespace engine::cpu
