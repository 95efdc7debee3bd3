// The scales of a K block are sought by least squares: round with a few trial scales, fit the best line through each
// outcome, and keep the closest. The groups of a block lie side by side in lanes, so that no sum runs across a vector
// and the compiler can vectorise every loop without changing a result.
#include "core/encodings/quantising.hpp"

#include <algorithm>
#include <cmath>
#include <engine/kit/error.hpp>

#include "core/base/format.hpp"
#include "core/encodings/packing.hpp"

namespace engine::encodings {
namespace {

using kit::IntegerBlock;

constexpr size_t k_block = 256;

// Adding 1.5 * 2^23 leaves no bits for a fraction.
float round_within(float value, float lowest, float highest) {
  return std::min(std::max(value, lowest), highest) + 0x1.8p23F - 0x1.8p23F;
}

float ratio_or_zero(float dividend, float divisor) { return std::fabs(divisor) > 1e-30F ? dividend / divisor : 0; }

bool is_smaller(float a, float b) { return std::fabs(a) < std::fabs(b); }

/// A block's weights, with a lane for each group.
template <size_t count>
class Groups {
 public:
  using Lanes = std::array<float, count>;
  static constexpr size_t size = k_block / count;

  /// A weight is scale * quant + offset.
  struct Lines {
    Lanes scales{};
    Lanes offsets{};
  };
  struct Sums {
    Lanes quants{};
    Lanes squares{};
    Lanes products{};  ///< of quant and weight
  };

  Groups(const float* weights, float lowest_quant, float highest_quant)
      : lowest_(lowest_quant), highest_(highest_quant) {
    for (size_t i = 0; i < k_block; ++i) weights_[i % size][i / size] = weights[i];
    for (const Lanes& row : weights_) {
      for (size_t g = 0; g < count; ++g) {
        lows[g] = std::min(lows[g], row[g]);
        highs[g] = std::max(highs[g], row[g]);
        totals[g] += row[g];
      }
    }
  }

  Sums sums(const Lines& lines) const {
    Sums sums;
    for_each_quant(lines, [&](size_t i, size_t g, float quant) {
      sums.quants[g] += quant;
      sums.squares[g] += quant * quant;
      sums.products[g] += quant * weights_[i][g];
    });
    return sums;
  }

  /// The squared error of a line, less the sum of the squared weights, which is the same for all.
  float error(const Sums& sums, size_t g, float scale, float offset) const {
    return scale * (scale * sums.squares[g] - 2 * sums.products[g] + 2 * offset * sums.quants[g]) +
           offset * (offset * size - 2 * totals[g]);
  }

  void write_quants(const Lines& lines, IntegerBlock& block) const {
    std::array<std::array<int32_t, count>, size> quants;
    for_each_quant(lines,
                   [&](size_t i, size_t g, float quant) { quants[i][g] = static_cast<int32_t>(quant - lowest_); });
    for (size_t i = 0; i < k_block; ++i) block.quants[i] = quants[i % size][i / size];
  }

  Lanes lows{};  ///< these two take in zero
  Lanes highs{};
  Lanes totals{};

 private:
  template <typename Visit>
  void for_each_quant(const Lines& lines, const Visit& visit) const {
    Lanes inverses;
    for (size_t g = 0; g < count; ++g) inverses[g] = ratio_or_zero(1, lines.scales[g]);
    const float lowest = lowest_;
    const float highest = highest_;
    for (size_t g = 0; g < count; ++g) {
#pragma GCC unroll 32
      for (size_t i = 0; i < size; ++i) {
        visit(i, g, round_within((weights_[i][g] - lines.offsets[g]) * inverses[g], lowest, highest));
      }
    }
  }

  std::array<Lanes, size> weights_;
  float lowest_;
  float highest_;
};

void fit_q8_0(const float* weights, IntegerBlock& block) {
  std::array<float, 8> largest{};
  for (size_t first = 0; first < 32; first += largest.size()) {
    for (size_t i = 0; i < largest.size(); ++i) largest[i] = std::max(largest[i], std::fabs(weights[first + i]));
  }
  block.scale = kit::to_f16(std::ranges::max(largest) / 127);
  const float inverse = ratio_or_zero(1, kit::from_f16(block.scale));
  for (size_t i = 0; i < 32; ++i)
    block.quants[i] = static_cast<int>(round_within(weights[i] * inverse, -127, 127)) + 128;
}

// A scale takes the sign that sends the group's largest weight to the longer, negative side.
void fit_q6_k(const float* weights, IntegerBlock& block) {
  const Groups<16> groups(weights, -32, 31);
  Groups<16>::Lines best;
  Groups<16>::Lanes least_errors{};
  for (const float largest_quant : {32.4F, 32.0F, 31.6F, 31.2F, 30.8F, 30.4F}) {
    Groups<16>::Lines trial;
    for (size_t g = 0; g < 16; ++g) {
      trial.scales[g] = (groups.highs[g] > -groups.lows[g] ? groups.highs[g] : groups.lows[g]) / -largest_quant;
    }
    const auto sums = groups.sums(trial);
    for (size_t g = 0; g < 16; ++g) {
      const float scale = sums.products[g] / std::max(sums.squares[g], 1.0F);
      const float error = -scale * sums.products[g];
      best.scales[g] = error < least_errors[g] ? scale : best.scales[g];
      least_errors[g] = std::min(error, least_errors[g]);
    }
  }
  block.scale = kit::to_f16(*std::ranges::max_element(best.scales, is_smaller) / -128);
  const float scale = kit::from_f16(block.scale);
  for (size_t g = 0; g < 16; ++g) {
    block.group_scales[g] = static_cast<int8_t>(round_within(ratio_or_zero(best.scales[g], scale), -128, 127));
    best.scales[g] = scale * block.group_scales[g];
  }
  groups.write_quants(best, block);
}

// The format has no positive offsets.
Groups<8>::Lines best_lines(const Groups<8>& groups) {
  constexpr float size = Groups<8>::size;
  Groups<8>::Lines best;
  Groups<8>::Lanes least_errors{};
  const auto attempt = [&](const Groups<8>::Lines& trial) {
    const auto sums = groups.sums(trial);
    for (size_t g = 0; g < 8; ++g) {
      const float spread = size * sums.squares[g] - sums.quants[g] * sums.quants[g];
      const float fitted =
          (sums.squares[g] * groups.totals[g] - sums.quants[g] * sums.products[g]) / std::max(spread, 1.0F);
      const float offset = std::min(spread > 0 ? fitted : groups.totals[g] / size, 0.0F);
      const float scale = (sums.products[g] - offset * sums.quants[g]) / std::max(sums.squares[g], 1.0F);
      const float error = groups.error(sums, g, scale, offset);
      best.scales[g] = error < least_errors[g] ? scale : best.scales[g];
      best.offsets[g] = error < least_errors[g] ? offset : best.offsets[g];
      least_errors[g] = std::min(error, least_errors[g]);
    }
  };
  // Where the lowest and the highest weight fall among the quants, before rounding.
  constexpr std::array<std::pair<float, float>, 9> ends{{{0, 15},
                                                         {-0.4F, 15},
                                                         {0, 15.4F},
                                                         {-0.4F, 15.4F},
                                                         {0.3F, 15},
                                                         {0, 14.7F},
                                                         {-0.8F, 15.2F},
                                                         {-0.2F, 15.8F},
                                                         {0.3F, 14.7F}}};
  for (const auto& [low, high] : ends) {
    Groups<8>::Lines trial;
    for (size_t g = 0; g < 8; ++g) {
      trial.scales[g] = (groups.highs[g] - groups.lows[g]) / (high - low);
      trial.offsets[g] = groups.lows[g] - low * trial.scales[g];
    }
    attempt(trial);
  }
  attempt(Groups<8>::Lines(best));
  return best;
}

void fit_q4_k(const float* weights, IntegerBlock& block) {
  const Groups<8> groups(weights, 0, 15);
  Groups<8>::Lines lines = best_lines(groups);
  block.scale = kit::to_f16(std::ranges::max(lines.scales) / 63);
  block.offset = kit::to_f16(std::ranges::min(lines.offsets) / 63);
  const float scale = kit::from_f16(block.scale);
  const float offset = kit::from_f16(block.offset);
  for (size_t g = 0; g < 8; ++g) {
    block.group_scales[g] = static_cast<int8_t>(round_within(ratio_or_zero(lines.scales[g], scale), 0, 63));
    // The offset makes up for the rounding of the scale, so that the middle of the range stays where it was.
    const float wanted = lines.offsets[g] + 7.5F * (lines.scales[g] - scale * block.group_scales[g]);
    block.group_offsets[g] = static_cast<uint8_t>(round_within(ratio_or_zero(wanted, offset), 0, 63));
    lines.scales[g] = scale * block.group_scales[g];
    lines.offsets[g] = offset * block.group_offsets[g];
  }
  groups.write_quants(lines, block);
}

}  // namespace

void quantise(const kit::Encoding& from, const std::byte* stored, size_t count, const kit::Encoding& to,
              std::byte* out) {
  constexpr float largest_weight = 1e6F;  // no f16 scale or offset overflows below it
  const auto fit = to.name == "q8_0" ? fit_q8_0 : to.name == "q6_k" ? fit_q6_k : fit_q4_k;
  const Pack pack = packer_of(to);
  std::array<float, k_block> weights;
  IntegerBlock block;
  for (size_t first = 0; first < count; first += k_block) {
    const size_t length = std::min(k_block, count - first);
    from.decode(stored + from.row_bytes(first), length / from.block_size, weights.data());
    uint32_t in_range = 0;
    for (size_t i = 0; i < length; ++i) in_range += std::fabs(weights[i]) < largest_weight ? 1 : 0;
    if (in_range != length) {
      throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT, format("a weight is not finite, or too large for {}", to.name));
    }
    for (size_t i = 0; i < length; i += to.block_size, out += to.block_bytes) {
      fit(&weights[i], block);
      pack(block, out);
    }
  }
}

}  // namespace engine::encodings
