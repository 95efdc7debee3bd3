#include "core/conformance/generator.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <engine/kit/random.hpp>
#include <numeric>

namespace engine::conformance {
namespace {

void put_half(std::byte* place, uint16_t bits) { std::memcpy(place, &bits, sizeof bits); }

// Where a block keeps its f16 scale. An offset follows it.
size_t scale_place(const kit::Encoding& encoding) {
  if (encoding.name == "q2_k") return encoding.block_bytes - 4;
  const bool is_last = encoding.name == "q3_k" || encoding.name == "q6_k" || encoding.name.starts_with("tq");
  return is_last ? encoding.block_bytes - 2 : 0;
}

// The nearest E4M3 at or below a magnitude, which must be below 448.
std::byte to_e4m3(float value) {
  const uint16_t half = kit::to_f16(value / 256);
  return static_cast<std::byte>((half >> 8U & 0x80U) | (half >> 7U & 0x7FU));
}

void put_scale(const kit::Encoding& encoding, std::byte* block, float scale) {
  if (encoding.exponent_scale) {
    block[0] = static_cast<std::byte>(128 + std::lround(std::log2(std::fabs(scale))));
  } else if (encoding.name == "nvfp4") {
    for (int group = 0; group < 4; ++group) block[group] = to_e4m3(std::fabs(scale) * (1.4F + 0.4F * group));
  } else if (encoding.name == "iq1_m") {
    for (unsigned quarter = 0; quarter < 4; ++quarter) {
      std::byte& top = block[49 + 2 * quarter];
      top = (top & std::byte{15}) | static_cast<std::byte>(kit::to_f16(scale) >> 4 * quarter << 4U);
    }
  } else {
    put_half(block + scale_place(encoding), kit::to_f16(scale));
  }
}

// The root mean square of blocks of random bits whose scale is 1, once an offset has centred them.
float unit_deviation(const kit::Encoding& encoding, kit::Bytes blocks) {
  if (encoding.has_offset) {
    const float quants = static_cast<float>(1U << encoding.bits) * 0.29F;
    return encoding.group_scale_bits == 0 ? quants
                                          : quants * 0.89F * static_cast<float>(1U << encoding.group_scale_bits);
  }
  const size_t count = blocks.size() / encoding.block_bytes;
  for (size_t block = 0; block < count; ++block) put_scale(encoding, &blocks[block * encoding.block_bytes], 1);
  std::vector<float> weights(count * encoding.block_size);
  encoding.decode(blocks.data(), count, weights.data());
  return std::sqrt(std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0F) / weights.size());
}

}  // namespace

Generator::Generator(std::string_view name) {
  for (const char letter : name) key_ = key_ * 131 + static_cast<unsigned char>(letter);
}

uint32_t Generator::word() {
  if (drawn_ % 4 == 0) block_ = kit::philox(key_, drawn_ / 4, 0);
  return block_[drawn_++ % 4];
}

float Generator::between(float low, float high) { return low + (high - low) * kit::to_uniform(word()); }

float Generator::bell() {
  // The sum of four bytes, with the word itself to fill the low bits of the mantissa.
  const uint32_t bits = word();
  const uint32_t sum = (bits & 255U) + ((bits >> 8U) & 255U) + ((bits >> 16U) & 255U) + (bits >> 24U);
  return (static_cast<float>(sum) + kit::to_uniform(bits * 0x9E3779B9U) - 510.5F) / 147.8F;
}

std::vector<float> Generator::bells(size_t count, float deviation, float mean) {
  std::vector<float> numbers(count);
  for (float& number : numbers) number = mean + deviation * bell();
  return numbers;
}

std::vector<float> Generator::activations(size_t rows, size_t width) {
  std::vector<float> numbers(rows * width);
  for (size_t row = 0; row < rows; ++row) {
    const float row_scale = between(0.25F, 3);
    const bool sparse = width >= 64 && below(3) == 0;
    float scale = 0;
    for (size_t i = 0; i < width; ++i) {
      if (i % 32 == 0) scale = row_scale * between(0.5F, 1.5F);
      if (!sparse || below(32) == 0) numbers[row * width + i] = scale * bell();
    }
  }
  return numbers;
}

kit::Bytes Generator::weights(const kit::Encoding& encoding, size_t count, float deviation) {
  if (encoding.name == "f32") return kit::to_bytes(bells(count, deviation));
  kit::Bytes bytes(encoding.row_bytes(count));
  if (encoding.name == "f8_e4m3") {
    for (std::byte& weight : bytes) weight = to_e4m3(deviation * bell());
    return bytes;
  }
  if (encoding.block_size == 1) {
    const auto narrow = encoding.name == "f16" ? kit::to_f16 : kit::to_bf16;
    for (size_t i = 0; i < count; ++i) put_half(&bytes[2 * i], narrow(deviation * bell()));
    return bytes;
  }
  for (size_t i = 0; i < bytes.size(); i += 4) {
    const uint32_t bits = word();
    std::memcpy(&bytes[i], &bits, std::min<size_t>(4, bytes.size() - i));
  }
  const size_t sample_bytes = encoding.row_bytes(std::min<size_t>(count, 2048));
  const float unit = unit_deviation(encoding, {bytes.data(), bytes.data() + sample_bytes});
  // Offsets centre the weights. Blocks of several groups store what is subtracted.
  const float middle = static_cast<float>((1U << encoding.bits) - 1) / 2;
  const float centring = encoding.group_size == encoding.block_size ? -middle : middle;
  for (size_t block = 0; block < bytes.size(); block += encoding.block_bytes) {
    const float sign = !encoding.has_offset && below(2) == 0 ? -1 : 1;
    const float scale = sign * between(0.5F, 1.5F) * deviation / unit;
    put_scale(encoding, &bytes[block], scale);
    if (!encoding.has_offset) continue;
    put_half(&bytes[block + scale_place(encoding) + 2], kit::to_f16(scale * centring * between(0.8F, 1.2F)));
  }
  return bytes;
}

}  // namespace engine::conformance
