// A step's description as the shaders read it: one block of memory, copied to the device by the step's first dispatch.
#pragma once

#include <engine/kit/step.hpp>
#include <vector>

namespace engine::vulkan {

/// A row with more is sampled on the host.
constexpr uint32_t most_adjustments = 4096;

/// All of a step that its commands depend on. Lengths are rounded up to powers of two, so that the commands of one
/// decode step serve many.
struct StepShape {
  uint32_t program = 0;
  uint32_t tokens = 0;
  uint32_t wanted = 0;
  uint32_t sequences = 0;
  uint32_t longest = 0;      ///< tokens in a sequence, its past included
  uint32_t adjustments = 0;  ///< over all rows
  uint32_t sampled_output = kit::none;
  uint32_t fed_input = kit::none;

  auto operator<=>(const StepShape&) const = default;
  kit::Counts counts() const { return {tokens, wanted, sequences}; }
  /// Whether every sequence has exactly one token.
  bool decodes() const { return tokens > 0 && tokens == sequences; }
};

StepShape shape_of(const kit::Step& step);
StepShape largest_shape(uint32_t program, const kit::Limits& limits);

/// Offsets in bytes.
struct StepLayout {
  StepLayout(const kit::Model& model, const StepShape& shape);

  void write(const kit::Step& step, std::byte* memory) const;

  std::vector<uint64_t> inputs;
  uint64_t wanted;
  uint64_t sampling_rows;  ///< and after them their adjustments
  uint64_t slots;          ///< a source and a destination for each sequence
  uint64_t sequences;      ///< and after them their page tables
  uint64_t bytes;
};

}  // namespace engine::vulkan
