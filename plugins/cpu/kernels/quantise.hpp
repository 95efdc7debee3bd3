// Rounds activations to 8 bits, a scale for each run of 32.
#pragma once

#include ENGINE_ISA_HEADER
#include "kernels/layout.hpp"

namespace engine::cpu {
namespace {

/// The sums over bytes 0 and 1, and over bytes 2 and 3, of four words.
struct PairSums {
  int32_t low;
  int32_t high;
};

ENGINE_INLINE PairSums pair_sums(const int8_t* quants) {
  using Signed = int16_t __attribute__((vector_size(16)));
  using Unsigned = uint16_t __attribute__((vector_size(16)));
  Signed sums = (as<Signed>(load<Unsigned>(quants) << 8) >> 8) + (load<Signed>(quants) >> 8);
  sums += __builtin_shufflevector(sums, sums, 4, 5, 6, 7, 0, 1, 2, 3);
  sums += __builtin_shufflevector(sums, sums, 2, 3, 0, 1, 6, 7, 4, 5);
  return {sums[0], sums[1]};
}

/// For weights that come in groups of `GroupSize` and are `Centre` too large.
template <unsigned GroupSize, int Centre>
void quantise(const float* activations, size_t columns, std::byte* prepared) {
  constexpr size_t vectors = run_size / lanes;
  auto* run = reinterpret_cast<QuantisedRun*>(prepared);
  for (const float* x = activations; x < activations + columns; x += run_size, ++run) {
    // Compared as integers, a NaN is the largest, and so reaches the output through the scale.
    Ints magnitudes = {};
    ENGINE_UNROLL
    for (size_t i = 0; i < vectors; ++i) magnitudes = larger(magnitudes, load<Ints>(x + i * lanes) & 0x7FFFFFFF);
    const auto largest = as<float>(fold(magnitudes, larger));
    const float inverse = largest > 1e-30F ? 127 / largest : 0;
    ENGINE_UNROLL
    for (size_t i = 0; i < vectors; ++i) {
      store(run->quants + i * lanes, low_bytes(as<Ints>(load<Floats>(x + i * lanes) * inverse + rounder)));
    }
    run->scale = largest * (1.0F / 127);
  }

  // A pass of its own, since a wide load stalls on narrow stores that are still in flight.
  for (auto* done = reinterpret_cast<QuantisedRun*>(prepared); done < run; ++done) {
    const PairSums first = pair_sums(done->quants);
    const PairSums second = pair_sums(done->quants + 16);
    const PairSums both = {first.low + second.low, first.high + second.high};
    const PairSums leading = GroupSize == run_size ? both : first;
    done->sums[0] = static_cast<float>(leading.low + leading.high);
    if (GroupSize != run_size) done->sums[1] = static_cast<float>(second.low + second.high);
    done->starts[0] = partial_of(-Centre * leading.low, -Centre * leading.high);
    if (GroupSize != run_size) done->starts[1] = partial_of(-Centre * second.low, -Centre * second.high);
  }
}

}  // namespace
}  // namespace engine::cpu
