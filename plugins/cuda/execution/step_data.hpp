// A step's description as the kernels read it: one block of memory, uploaded in one copy.
#pragma once

#include <engine/kit/step.hpp>
#include <vector>

#include "plugins/cuda/execution/resources.hpp"

namespace engine::cuda {

/// A row with more is sampled on the host.
constexpr size_t most_adjustments = 4096;

/// The offsets depend only on the program and the counts, so a graph recorded for one step serves the next.
struct StepLayout {
  StepLayout(const kit::Program& program, const kit::Counts& counts);

  std::vector<size_t> inputs;
  size_t sequences;
  size_t token_sequences;
  size_t wanted;
  size_t sampling_rows;
  size_t lists;  ///< the sampling adjustments and then the page tables, whose lengths vary
};

size_t most_step_bytes(const kit::Model& model, const kit::Program& program, const kit::Limits& limits);

/// Writes the step to `memory`, and returns its size.
size_t write_step(const Driver& driver, const kit::Step& step, const StepLayout& layout, HostMemory& memory);

}  // namespace engine::cuda
