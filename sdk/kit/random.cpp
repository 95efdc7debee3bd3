#include <engine/kit/random.hpp>

namespace engine::kit {
namespace {

// cuRAND deals its blocks round this many subsequences.
constexpr uint64_t subsequences = 65536;

std::array<uint32_t, 4> stream_block(uint64_t seed, uint64_t block) {
  return philox(seed, block / subsequences, block % subsequences);
}

uint32_t low_half(uint64_t word) { return static_cast<uint32_t>(word); }
uint32_t high_half(uint64_t word) { return static_cast<uint32_t>(word >> 32U); }

}  // namespace

std::array<uint32_t, 4> philox(uint64_t key, uint64_t low, uint64_t high) {
  std::array<uint32_t, 4> words = {low_half(low), high_half(low), low_half(high), high_half(high)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {high_half(second) ^ words[1] ^ (low_half(key) + round * 0x9E3779B9U), low_half(second),
             high_half(first) ^ words[3] ^ (high_half(key) + round * 0xBB67AE85U), low_half(first)};
  }
  return words;
}

uint32_t stream_word(uint64_t seed, uint64_t index) { return stream_block(seed, index / 4)[index % 4]; }

float to_uniform(uint32_t word) { return static_cast<float>(word) * 0x1p-32F + 0x1p-33F; }

void fill_uniform(uint64_t seed, Span<float> numbers) {
  std::array<uint32_t, 4> words = {};
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (i % 4 == 0) words = stream_block(seed, i / 4);
    numbers[i] = to_uniform(words[i % 4]);
  }
}

}  // namespace engine::kit
