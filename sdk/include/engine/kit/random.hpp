// Counter-based random numbers: a draw depends on its key and position alone, never on the batch or the backend.
#pragma once

#include <array>
#include <cstdint>
#include <engine/kit/span.hpp>

namespace engine::kit {

/// One block of Philox4x32-10. The counter's words are those of `low`, then those of `high`, each low half first.
std::array<uint32_t, 4> philox(uint64_t key, uint64_t low, uint64_t high);

/// Word i of cuRAND's Philox stream is word i % 4 of philox(seed, i / 4 / 65536, i / 4 % 65536).
uint32_t stream_word(uint64_t seed, uint64_t index);

/// cuRAND's conversion to (0, 1]: float(word) * 2^-32 + 2^-33, in f32.
float to_uniform(uint32_t word);

/// The start of the stream, as the `random` op yields it.
void fill_uniform(uint64_t seed, Span<float> numbers);

}  // namespace engine::kit
