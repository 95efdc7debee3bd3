#include "core/encodings/widening.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/encodings/packing.hpp"

namespace engine::encodings {
namespace {

struct Step {
  std::string_view from;
  std::string_view to;
};

// Each keeps the block's scale as it is. That rules out q8_0 for two-level scales, whose product is no f16, and for the
// exponents of mxfp4, which reach beyond f16.
constexpr auto steps = std::to_array<Step>({
    {"q4_0", "q8_0"},        {"q5_0", "q8_0"},        {"iq4_nl", "q8_0"},    {"q3_k", "q6_k"},
    {"iq3_s", "q6_k"},       {"iq3_xxs", "iq3_wide"}, {"iq2_s", "iq2_wide"}, {"iq2_xs", "iq2_wide"},
    {"iq2_xxs", "iq2_wide"}, {"iq1_m", "iq2_wide"},   {"iq1_s", "iq2_wide"}, {"tq2_0", "q2_k"},
    {"tq2_0", "q4_0"},       {"tq2_0", "q8_0"},       {"tq1_0", "q2_k"},     {"tq1_0", "q4_0"},
    {"tq1_0", "q8_0"},       {"q2_0", "q4_0"},        {"q2_0", "q8_0"},      {"q1_0", "q4_0"},
    {"q1_0", "q8_0"},        {"mxfp4", "bf16"},       {"nvfp4", "bf16"},     {"f8_e4m3", "bf16"},
});

void widen_to_floats(const kit::Encoding& from, const std::byte* stored, size_t count, const kit::Encoding& to,
                     std::byte* out) {
  std::array<float, 1024> floats;
  std::array<uint16_t, 2 * floats.size()> halves;
  for (size_t first = 0; first < count; first += floats.size()) {
    const size_t length = std::min(floats.size(), count - first);
    from.decode(stored + from.row_bytes(first), length / from.block_size, floats.data());
    std::memcpy(halves.data(), floats.data(), length * sizeof(float));
    if (to.name == "bf16") {
      for (size_t i = 0; i < length; ++i) halves[i] = halves[2 * i + 1];
    }
    std::memcpy(out + to.row_bytes(first), halves.data(), to.row_bytes(length));
  }
}

void widen_to_blocks(const kit::Encoding& from, const std::byte* stored, size_t count, const kit::Encoding& to,
                     std::byte* out) {
  const Pack pack = packer_of(to);
  // Indices carry over. So do integers where an offset can stand in for their zero point.
  const bool keeps_quants = to.levels != nullptr || to.has_offset;
  std::array<uint8_t, 256> quant_of{};
  for (uint32_t quant = 0; quant < 1U << from.bits; ++quant) {
    quant_of[quant] = keeps_quants ? quant : from.level(quant) + to.zero_point;
  }
  kit::IntegerBlock narrow;
  kit::IntegerBlock wide{};
  for (size_t block = 0; block < count / from.block_size; ++block) {
    from.unpack(stored + block * from.block_bytes, narrow);
    wide.scale = narrow.scale;
    wide.offset = narrow.scale ^ 0x8000U;
    for (size_t first = 0; first < from.block_size; first += to.block_size, out += to.block_bytes) {
      for (size_t group = 0; group < to.block_size / to.group_size; ++group) {
        wide.group_scales[group] = narrow.group_scales[(first + group * to.group_size) / from.group_size];
        wide.group_offsets[group] = from.zero_point;
      }
      for (size_t i = 0; i < to.block_size; ++i) wide.quants[i] = quant_of[narrow.quants[first + i]];
      pack(wide, out);
    }
  }
}

}  // namespace

std::vector<const kit::Encoding*> wider_than(const kit::Encoding& encoding) {
  std::vector<const kit::Encoding*> wider;
  for (const Step& step : steps) {
    if (step.from == encoding.name) wider.push_back(kit::find_encoding(step.to));
  }
  if (encoding.name != "f32") wider.push_back(kit::find_encoding("f32"));
  return wider;
}

void widen(const kit::Encoding& from, const std::byte* stored, size_t count, const kit::Encoding& to, std::byte* out) {
  (to.block_size == 1 ? widen_to_floats : widen_to_blocks)(from, stored, count, to, out);
}

}  // namespace engine::encodings
