#pragma once

#include <engine/kit/plugin.hpp>
#include <optional>

namespace engine {

struct LanguageModel;

/// What a model is loaded for. The defaults suit one user.
struct Workload {
  std::optional<uint32_t> context = {};  ///< by default the largest that fits, up to the trained one
  uint32_t sequences = 1;                ///< that run side by side
  /// What each of those holds, if that is less than the context. There is always room for one full context.
  std::optional<uint32_t> tokens_per_sequence = {};
  uint32_t step_tokens = 0;  ///< raises the step size above the device's own choice
  uint32_t wanted_rows = 0;  ///< raises the rows of logits in a step above one for each sequence
};

/// The limits of a loaded model and the size of its state. A page number stands for that page in each of the pools.
struct Capacity {
  kit::Limits limits;
  uint32_t pages = 0;  ///< enough for at least one full context
  uint32_t pools = 1;
  uint32_t vocabulary_size = 0;
};

/// Throws bad_input if the context is beyond the one that the model was trained for.
void require_trained_context(const LanguageModel& model, uint64_t context);

/// The largest context, up to the trained one, that leaves a little of the device's memory spare; 0 if none does.
/// It ignores the workload's own context, and loads nothing.
uint32_t largest_context(const LanguageModel& model, kit::Backend& backend, const kit::Device& device,
                         const Workload& workload = {});

/// Throws bad_input, with the figures, if the workload does not fit the device.
Capacity choose_capacity(const LanguageModel& model, kit::Backend& backend, const kit::Device& device,
                         const Workload& workload);

}  // namespace engine
