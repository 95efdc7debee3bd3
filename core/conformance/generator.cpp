#include "core/conformance/generator.hpp"

#include <cmath>
#include <cstring>
#include <engine/kit/random.hpp>

namespace engine::conformance {
namespace {

void put_half(std::byte* place, uint16_t bits) { std::memcpy(place, &bits, sizeof bits); }

// The root mean square of a block of random bits whose scale is 1.
float unit_deviation(const kit::Encoding& encoding) {
  const float quants = static_cast<float>(1U << encoding.bits) * 0.29F;
  if (encoding.group_size == encoding.block_size) return quants;
  return quants * (encoding.has_offset ? 57.0F : 74.0F);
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
  if (encoding.unpack == nullptr) {
    const auto narrow = encoding.name == "f16" ? kit::to_f16 : kit::to_bf16;
    for (size_t i = 0; i < count; ++i) put_half(&bytes[2 * i], narrow(deviation * bell()));
    return bytes;
  }
  for (size_t i = 0; i < bytes.size(); i += 2) put_half(&bytes[i], static_cast<uint16_t>(word()));
  const size_t scale_place = encoding.name == "q6_k" ? encoding.block_bytes - 2 : 0;
  // Offsets centre the weights. Blocks of several groups store what is subtracted.
  const float middle = static_cast<float>((1U << encoding.bits) - 1) / 2;
  const float centring = encoding.group_size == encoding.block_size ? -middle : middle;
  for (size_t block = 0; block < bytes.size(); block += encoding.block_bytes) {
    const float sign = !encoding.has_offset && below(2) == 0 ? -1 : 1;
    const float scale = sign * between(0.5F, 1.5F) * deviation / unit_deviation(encoding);
    put_half(&bytes[block + scale_place], kit::to_f16(scale));
    if (encoding.has_offset) put_half(&bytes[block + 2], kit::to_f16(scale * centring * between(0.8F, 1.2F)));
  }
  return bytes;
}

}  // namespace engine::conformance
