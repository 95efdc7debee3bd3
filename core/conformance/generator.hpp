#pragma once

#include <array>
#include <engine/kit/encodings.hpp>
#include <engine/kit/step.hpp>
#include <string_view>
#include <vector>

namespace engine::conformance {

/// Test data that are the same on every machine.
class Generator {
 public:
  explicit Generator(std::string_view name);

  uint32_t below(uint32_t limit) { return word() % limit; }
  float between(float low, float high);
  /// Bell-shaped, with mean 0 and deviation 1.
  float bell();
  std::vector<float> bells(size_t count, float deviation = 1, float mean = 0);

  /// Rows whose magnitude varies from row to row and from block to block, so that a scale in the wrong place shows.
  /// Some are nearly all zeros, which round without error: in their products one wrong weight stands out.
  std::vector<float> activations(size_t rows, size_t width);

  /// Weights of about that deviation. Every bit pattern of the quants and group scales occurs.
  kit::Bytes weights(const kit::Encoding& encoding, size_t count, float deviation);

 private:
  uint32_t word();

  uint64_t key_ = 0;
  uint64_t drawn_ = 0;
  std::array<uint32_t, 4> block_ = {};
};

}  // namespace engine::conformance
