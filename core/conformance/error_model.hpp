// How far a right answer may lie from the reference. Every value carries the variance of its error: each op passes on
// that of its inputs and adds that of the rounding which a plugin may do there.
#pragma once

#include <engine/kit/reference.hpp>
#include <map>
#include <vector>

#include "core/conformance/generator.hpp"

namespace engine::conformance {

using Variances = std::vector<float>;

inline float squared(float x) { return x * x; }

/// Relative deviations. Rounding to nearest errs evenly within half a unit of the last place, hence the 0.58.
constexpr float f16_error = 0x1p-11F * 0.58F;
constexpr float bf16_error = 0x1p-8F * 0.58F;
constexpr float f32_error = 0x1p-20F;  ///< of a short sum or a library function, on both sides

/// For any op that is not named below. `inputs` has the variances of each of the call's inputs, and the output is
/// computed.
Variances variances_of(const kit::Call& call, const std::vector<Variances>& inputs);

/// For moe_route: those of the ids, then those of the weights. Where the choice is too close to call, any will do.
std::pair<Variances, Variances> routing_variances(const kit::Call& call, const std::vector<Variances>& inputs);
/// For moe_ffn.
Variances expert_variances(const kit::Call& call, const std::vector<Variances>& inputs);

/// For causal_conv and gated_delta, whose errors last in their slots.
class RecurrenceErrors {
 public:
  explicit RecurrenceErrors(const kit::Model& model);

  void reserve(uint32_t slots);
  void copy(const kit::Copy& copy);
  Variances variances_of(const kit::Call& call, const std::vector<Variances>& inputs);

 private:
  Variances of_convolution(const kit::Call& call, const std::vector<Variances>& inputs) const;
  Variances of_delta(const kit::Call& call, const std::vector<Variances>& inputs);

  std::vector<kit::SlotStore> shadows_;
  Generator generator_{"recurrence"};
};

/// For attention, which needs a cache of its own to know the variances of earlier keys and values.
class AttentionErrors {
 public:
  AttentionErrors(const kit::Model& model, uint32_t page_size) : model_(model), page_size_(page_size) {}

  void copy(const kit::Copy& copy);
  Variances variances_of(const kit::Call& call, const std::vector<Variances>& inputs);

  /// One token's numbers, over all heads.
  struct Entry {
    std::vector<float> key, key_variances, value, value_variances;
  };

 private:
  Entry& cached(uint32_t cache, const kit::Sequence& sequence, size_t index);

  const kit::Model& model_;
  uint32_t page_size_;
  std::map<std::pair<uint32_t, uint32_t>, std::vector<Entry>> pages_;  // by cache and page
};

}  // namespace engine::conformance
