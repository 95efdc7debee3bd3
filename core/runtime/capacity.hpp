#pragma once

#include <engine/kit/plugin.hpp>
#include <optional>
#include <span>
#include <vector>

namespace engine {

struct LanguageModel;

/// The tokens between two checkpoints of a recurrent state.
constexpr uint32_t checkpoint_interval = 256;

/// What a model is loaded for. The defaults suit one user.
struct Workload {
  std::optional<uint32_t> context = {};  ///< by default the largest that fits, up to the trained one
  uint32_t sequences = 1;                ///< that run side by side
  /// What each of those holds, if that is less than the context. There is always room for one full context.
  std::optional<uint32_t> tokens_per_sequence = {};
  uint32_t step_tokens = 0;  ///< raises the step size above the device's own choice
  uint32_t wanted_rows = 0;  ///< raises the rows of logits in a step above one for each sequence
  /// The sequences compete for a cache, and both they and the cache are as many and as large as memory allows.
  bool elastic = false;
  std::optional<uint32_t> cache_tokens = {};  ///< fixes the size of that cache, and so bounds the context
  /// Later prompts may part from earlier ones anywhere, so memory is well spent on old window pages and checkpoints.
  bool revisits_prefixes = true;
};

/// The sizes that depend on the memory at hand.
struct Room {
  uint32_t context = 0;
  uint32_t sequences = 1;
  uint32_t cache_tokens = 0;    ///< raises the cache of an elastic workload above one context
  uint32_t history = 0;         ///< tokens for which spare window pages and checkpoints can be kept
  uint32_t step_tokens = 2048;  ///< bounds the device's own choice, since scratch memory grows with it
};

/// The limits of a loaded model and the size of its state.
struct Capacity {
  kit::Limits limits;
  kit::StateSize state;
  std::vector<uint32_t> windows;  ///< for each pool; 0 for no limit
  uint32_t vocabulary_size = 0;
  uint32_t vector_size = 0;      ///< of the output of a model that embeds or reranks; 0 if it predicts tokens
  bool pools_sequences = false;  ///< it takes each sequence whole, and has a row of output for each
  bool takes_token_types = false;

  uint32_t output_width() const { return vector_size != 0 ? vector_size : vocabulary_size; }
};

/// The pages with which one sequence can reach the end of the context.
uint64_t least_pages(uint32_t window, const kit::Limits& limits);

/// For a model that runs on these devices; the first one's step size counts. Throws bad_input if they offer no page
/// size in common.
Capacity capacity_for(const LanguageModel& model, const Workload& workload, const Room& room,
                      std::span<const kit::Device* const> devices = {});

/// Throws bad_input if the context is beyond the one that the model was trained for.
void require_trained_context(const LanguageModel& model, uint64_t context);

}  // namespace engine
