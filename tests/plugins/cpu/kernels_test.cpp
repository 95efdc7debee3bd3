// What conformance cannot see through its allowance for 8-bit activations: that packing loses nothing, and that the
// integer products are exact even where their 16-bit sums are fullest.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "packed_matrix.hpp"
#include "system.hpp"
#include "tiers.hpp"

namespace engine::cpu {
namespace {

class TierKernels : public ::testing::TestWithParam<size_t> {
 protected:
  void SetUp() override {
    const Tier tier = detect_tiers()[GetParam()];
    if (!tier.missing.empty()) GTEST_SKIP() << "this machine lacks " << tier.missing;
    kernels_ = tier.kernels;
  }

  const Kernels* kernels_ = nullptr;
};

/// Blocks whose weights are finite. The first rows lean to one byte, which gives the largest and smallest quants.
std::vector<std::byte> random_rows(const kit::Encoding& encoding, size_t rows, size_t width) {
  std::mt19937 random(1);
  std::vector<std::byte> stored(rows * encoding.row_bytes(width));
  std::vector<float> weights(encoding.block_size);
  const std::vector<uint8_t> leanings = {0xFF, 0x00, 0x80, 0x7F};
  for (size_t at = 0; at < stored.size(); at += encoding.block_bytes) {
    const size_t row = at / encoding.row_bytes(width);
    do {
      for (size_t i = 0; i < encoding.block_bytes; ++i) {
        stored[at + i] = static_cast<std::byte>(row < leanings.size() && random() % 8 != 0 ? leanings[row] : random());
      }
      encoding.decode(&stored[at], 1, weights.data());
    } while (!std::all_of(weights.begin(), weights.end(), [](float weight) { return std::abs(weight) < 1e12F; }));
  }
  return stored;
}

struct Packed {
  Packed(const kit::Encoding& encoding, size_t rows, size_t width, const Kernels& kernels)
      : matrix({"w", std::string(encoding.name), {static_cast<int64_t>(rows), static_cast<int64_t>(width)}}, kernels),
        memory(matrix.bytes(), "a test"),
        weights(rows * width) {
    const std::vector<std::byte> stored = random_rows(encoding, rows, width);
    encoding.decode(stored.data(), weights.size() / encoding.block_size, weights.data());
    matrix.place(memory.data());
    matrix.pack({0, rows}, stored.data());
  }

  PackedMatrix matrix;
  Memory memory;
  std::vector<float> weights;
};

TEST_P(TierKernels, PackingKeepsEveryWeightInTheSizeOfTheFile) {
  for (const kit::Encoding& encoding : kit::encodings()) {
    if (!PackedMatrix::can_pack(encoding)) continue;
    const size_t rows = 67;
    const size_t width = 512 + encoding.block_size;
    const Packed packed(encoding, rows, width, *kernels_);
    std::vector<float> decoded(rows * width);
    for (size_t row = 0; row < rows; ++row) packed.matrix.decode(row, {0, width}, &decoded[row * width]);
    EXPECT_TRUE(decoded == packed.weights) << encoding.name;
    const PackedMatrix large({"w", std::string(encoding.name), {4096, 4096}}, *kernels_);
    const size_t row_bytes = kit::find_encoding(encoding.name == "iq3_s" ? "iq4_xs" : encoding.name)->row_bytes(4096);
    EXPECT_LT(large.bytes(), 4096 * row_bytes + 4096) << encoding.name;
  }
}

/// Whole numbers with 127 or -127 in every run, which 8 bits hold exactly. The first two tokens are all extremes.
std::vector<float> exact_activations(size_t tokens, size_t width) {
  std::mt19937 random(2);
  std::vector<float> x(tokens * width);
  for (size_t i = 0; i < x.size(); ++i) {
    const float extreme = i / width % 2 == 0 ? 127 : -127;
    x[i] = i < 2 * width || i % run_size == 5 ? extreme : static_cast<float>(random() % 255) - 127;
  }
  return x;
}

TEST_P(TierKernels, ProductsAreExactForActivationsThatFitEightBits) {
  const size_t rows = kernels_->strip_rows;
  const size_t width = 256;
  const size_t most_tokens = 23;
  const std::vector<float> x = exact_activations(most_tokens, width);
  for (const kit::Encoding& encoding : kit::encodings()) {
    if (!PackedMatrix::can_pack(encoding)) continue;
    const Packed packed(encoding, rows, width, *kernels_);
    std::vector<double> expected(most_tokens * rows);
    std::vector<double> tolerance(rows);
    for (size_t i = 0; i < rows * width; ++i) {
      // Some 40 roundings of f32 on the way to each sum. Subnormal weights may count as zero.
      tolerance[i / width] += 127 * (40 * 0x1p-24 * std::abs(packed.weights[i]) + 12 * 0x1p-127);
      for (size_t token = 0; token < most_tokens; ++token) {
        expected[token * rows + i / width] += double{packed.weights[i]} * x[token * width + i % width];
      }
    }

    const ProductKernels& product = *packed.matrix.kernels(false);
    const Memory prepared(most_tokens * product.token_bytes, "a test");
    for (size_t token = 0; token < most_tokens; ++token) {
      product.prepare(&x[token * width], width, prepared.data() + token * product.token_bytes);
    }
    for (size_t tokens = 1; tokens <= most_tokens; ++tokens) {
      std::vector<float> sums(tokens * rows);
      product.multiply({packed.matrix.strip_at(0, 0), prepared.data(), width, tokens, sums.data(), rows});
      for (size_t i = 0; i < sums.size(); ++i) {
        ASSERT_NEAR(sums[i], expected[i], tolerance[i % rows])
            << encoding.name << ", token " << i / rows << " of " << tokens << ", row " << i % rows;
      }
    }
  }
}

TEST_P(TierKernels, NonFiniteActivationsSurviveRounding) {
  const Packed packed(*kit::find_encoding("q4_0"), kernels_->strip_rows, run_size, *kernels_);
  const Memory prepared(sizeof(QuantisedRun), "a test");
  for (const float poison : {NAN, INFINITY}) {
    std::vector<float> x(run_size, 1);
    x[7] = poison;
    std::vector<float> sums(kernels_->strip_rows);
    packed.matrix.kernels(false)->prepare(x.data(), run_size, prepared.data());
    packed.matrix.kernels(false)->multiply(
        {packed.matrix.strip_at(0, 0), prepared.data(), run_size, 1, sums.data(), 0});
    EXPECT_FALSE(std::isfinite(sums.back()));
  }
}

TEST_P(TierKernels, CacheElementsRoundAsTheKitDoes) {
  std::vector<float> x = {INFINITY, -INFINITY, 65519.F, 65520.F, 1e30F, 1e-30F};
  for (uint16_t bits = 0; bits < 0x7BFF; bits += 3) {
    const float tie = (kit::from_f16(bits) + kit::from_f16(bits + 1)) / 2;
    x.insert(x.end(), {kit::from_f16(bits), -tie, std::nextafter(tie, 0.F), std::nextafter(tie, INFINITY)});
  }
  std::vector<uint16_t> halves(x.size());
  kernels_->to_f16(x.data(), x.size(), halves.data());
  for (size_t i = 0; i < x.size(); ++i) ASSERT_EQ(halves[i], kit::to_f16(x[i])) << x[i];
}

INSTANTIATE_TEST_SUITE_P(, TierKernels, ::testing::Range<size_t>(0, detect_tiers().size()),
                         [](const auto& tier) { return detect_tiers()[tier.param].name; });

}  // namespace
}  // namespace engine::cpu
