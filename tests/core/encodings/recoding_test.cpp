#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <engine/kit/builder.hpp>
#include <random>
#include <set>
#include <span>

#include "core/encodings/quantising.hpp"
#include "core/encodings/widening.hpp"
#include "core/encodings/widening_backend.hpp"
#include "tests/support/files.hpp"

namespace engine::encodings {
namespace {

using Floats = std::vector<float>;

Floats decoded(const kit::Encoding& encoding, const std::vector<std::byte>& blocks) {
  Floats weights(blocks.size() / encoding.block_bytes * encoding.block_size);
  encoding.decode(blocks.data(), blocks.size() / encoding.block_bytes, weights.data());
  return weights;
}

TEST(Widening, KeepsEveryValueThatTheGgufPackageGives) {
  for (const kit::Encoding& from : kit::encodings()) {
    const std::string name(from.name);
    if (name.ends_with("_wide")) continue;
    const std::string file = testing::read_file(testing::source_folder() / "tests/sdk/encodings" / (name + ".bin"));
    Floats expected(512);
    std::memcpy(expected.data(), &file[from.row_bytes(expected.size())], expected.size() * sizeof(float));
    size_t smaller = from.row_bytes(expected.size());
    for (const kit::Encoding* to : wider_than(from)) {
      std::vector<std::byte> wide(to->row_bytes(expected.size()));
      widen(from, reinterpret_cast<const std::byte*>(file.data()), expected.size(), *to, wide.data());
      EXPECT_TRUE(decoded(*to, wide) == expected) << name << " to " << to->name;
      EXPECT_GT(wide.size(), std::exchange(smaller, wide.size())) << name << " to " << to->name;
    }
    EXPECT_EQ(smaller, expected.size() * sizeof(float)) << name;
  }
}

TEST(Widening, KeepsTheValuesOfRandomBlocks) {
  std::mt19937 random(1);
  for (const kit::Encoding& from : kit::encodings()) {
    std::vector<std::byte> blocks(from.row_bytes(size_t{1} << 14));
    for (std::byte& byte : blocks) byte = static_cast<std::byte>(random());
    const Floats expected = decoded(from, blocks);
    for (const kit::Encoding* to : wider_than(from)) {
      std::vector<std::byte> wide(to->row_bytes(expected.size()));
      widen(from, blocks.data(), expected.size(), *to, wide.data());
      const auto same = [](float stored, float widened) {
        return std::isfinite(stored) ? widened == stored : !std::isfinite(widened);
      };
      EXPECT_TRUE(std::ranges::equal(expected, decoded(*to, wide), same)) << from.name << " to " << to->name;
    }
  }
}

// Plugins are written from the rule and the levels in docs/ops.md, so these can never change.
TEST(Widening, TheWideEncodingsAreAsDocumented) {
  using Levels = std::array<int, 8>;
  std::mt19937 random(1);
  for (const auto& [name, levels] : {std::pair{"iq2_wide", Levels{8, 25, 43, 0, 1, 7, 9, 0}},
                                     {"iq3_wide", Levels{8, 24, 40, 56, 72, 88, 104, 124}}}) {
    std::vector<std::byte> block(146);
    for (std::byte& byte : block) byte = static_cast<std::byte>(random());
    block[0] = std::byte{0x00}, block[1] = std::byte{0x42};  // 3 in f16
    Floats expected;
    for (size_t i = 0; i < 256; ++i) {
      const int index = static_cast<int>(block[18 + i / 32 * 16 + i % 16]) >> (i % 32 / 16 * 4) & 15;
      const int level = index < 8 ? levels[index] : -levels[index - 8];
      expected.push_back(3.0F / 8 * static_cast<float>(static_cast<int8_t>(block[2 + i / 16]) * level));
    }
    EXPECT_EQ(decoded(*kit::find_encoding(name), block), expected) << name;
  }
}

// Takes the encodings that are listed for each op, and keeps those of the last model that it planned.
class ChoosyBackend : public kit::Backend {
 public:
  kit::Verdict supports(const kit::Model& model, const kit::Program& program, const kit::Node& node) override {
    const bool embeds = std::holds_alternative<kit::op::Embed>(node.op);
    const std::string& encoding = model.constants[program.values[node.inputs[embeds ? 0 : 1]].constant].encoding;
    return {(embeds ? embed : linear).contains(encoding) ? kit::Support::native : kit::Support::no, "not " + encoding};
  }
  kit::Plan plan(const kit::Model& model, const kit::Limits& /*limits*/) override {
    planned = model.constants[0].encoding;
    return {};
  }
  std::unique_ptr<kit::Executor> load(const kit::Model& /*model*/, const kit::Limits& /*limits*/,
                                      kit::Weights& /*weights*/) override {
    return nullptr;
  }

  std::set<std::string> embed;
  std::set<std::string> linear;
  std::string planned;
};

// What a ternary table, tied to the output, becomes.
std::string tied_encoding(std::set<std::string> for_embed, std::set<std::string> for_linear) {
  kit::Model model;
  kit::ProgramBuilder program(model);
  const kit::ValueId table = program.constant({"table", "tq1_0", {8, 256}});
  const kit::ValueId rows = program.add(kit::op::Embed{}, {table, program.input({kit::Type::i32, kit::Axis::tokens})});
  program.output(program.add(kit::op::Linear{}, {rows, table}));
  ChoosyBackend choosy;
  choosy.embed = std::move(for_embed);
  choosy.linear = std::move(for_linear);
  WideningBackend backend(choosy, {});
  for (const kit::Node& node : model.programs[0].nodes) {
    const kit::Verdict verdict = backend.supports(model, model.programs[0], node);
    if (verdict.support == kit::Support::no) return verdict.why_not;
  }
  backend.plan(model, {});
  return choosy.planned;
}

TEST(Widening, TakesTheSmallestEncodingThatEveryReaderAccepts) {
  EXPECT_EQ(tied_encoding({"tq1_0", "f32"}, {"tq1_0", "q2_k"}), "tq1_0");
  EXPECT_EQ(tied_encoding({"q2_k", "q4_0", "f32"}, {"q2_k", "q4_0", "f32"}), "q2_k");
  EXPECT_EQ(tied_encoding({"q4_0", "q8_0", "f32"}, {"tq1_0", "q8_0", "f32"}), "q8_0");
  EXPECT_EQ(tied_encoding({"q2_k", "q4_0", "f32"}, {"q4_0", "f32"}), "q4_0");
  EXPECT_EQ(tied_encoding({"f16", "f32"}, {"f16", "f32"}), "f32");
  EXPECT_EQ(tied_encoding({"f16", "q6_k"}, {"f32"}), "not tq1_0");
}

Floats rounded(const Floats& weights, std::string_view name) {
  const kit::Encoding& to = *kit::find_encoding(name);
  std::vector<std::byte> blocks(to.row_bytes(weights.size()));
  quantise(*kit::find_encoding("f32"), std::as_bytes(std::span(weights)).data(), weights.size(), to, blocks.data());
  return decoded(to, blocks);
}

double relative_error(const Floats& weights, std::string_view name) {
  const Floats back = rounded(weights, name);
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    errors += std::pow(back[i] - weights[i], 2);
    squares += std::pow(weights[i], 2);
  }
  return std::sqrt(errors / squares);
}

// Plain rounding errs by a step / sqrt(12). The largest magnitude of 32 normal numbers is 2.39 on the root mean square,
// and of 16 it is 2.13; the range of 32 is 4.2.
TEST(Quantising, ErrsNoMoreThanPlainRoundingAndTheSearchesErrLess) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.02F);
  Floats weights(1 << 16);
  for (float& weight : weights) weight = normal(random);
  EXPECT_LT(relative_error(weights, "q8_0"), 2.39 / 127 / std::sqrt(12));
  EXPECT_LT(relative_error(weights, "q6_k"), 0.95 * 2.13 / 32 / std::sqrt(12));
  EXPECT_LT(relative_error(weights, "q4_k"), 0.9 * 4.2 / 15 / std::sqrt(12));
}

// A block is even or heavy-tailed, centred or shifted, and perhaps sparse, over the sizes that f16 scales hold well.
Floats random_block(std::mt19937& random) {
  const auto uniform = [&] { return static_cast<float>(random() >> 8) * 0x1p-23F - 1; };
  const float size = std::ldexp(1.0F, static_cast<int>(random() % 20) - 4);
  const float shift = random() % 3 == 0 ? 2 * uniform() : 0;
  const auto power = static_cast<float>(1 + 2 * (random() % 5));
  const uint32_t one_in = random() % 4 == 0 ? 16 : 1;
  Floats weights(256);
  for (float& weight : weights) weight = random() % one_in == 0 ? size * (shift + std::pow(uniform(), power)) : 0;
  return weights;
}

// Plain rounding errs by half a step at most. The searches clip a few weights to serve the others, so of a K block
// that is asked on the root mean square.
TEST(Quantising, StaysWithinHalfAStepOnRandomBlocks) {
  for (uint32_t seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const Floats weights = random_block(random);
    const auto [low, high] = std::ranges::minmax(weights);
    const double largest = std::max(-low, high);
    const double range = std::max(high, 0.0F) - std::min(low, 0.0F);
    for (const auto& [name, step] : {std::pair{"q8_0", largest / 127}, {"q6_k", largest / 31}, {"q4_k", range / 15}}) {
      const Floats back = rounded(weights, name);
      double squares = 0;
      double worst = 0;
      for (size_t i = 0; i < weights.size(); ++i) {
        squares += std::pow(back[i] - weights[i], 2);
        worst = std::max<double>(worst, std::fabs(back[i] - weights[i]));
      }
      const double error = name == std::string_view("q8_0") ? worst : std::sqrt(squares / 256);
      ASSERT_LE(error, step / 2 * (1 + 0x1p-10)) << name << ", seed " << seed;  // the scale is rounded to f16
    }
  }
}

TEST(Quantising, KeepsBlocksOfOneValueAndLoneWeights) {
  for (const std::string_view name : quantised_encodings) {
    for (const float value : {0.0F, 1e-38F}) EXPECT_EQ(rounded(Floats(256, value), name), Floats(256)) << name;
    for (const float value : {0.5F, -0.5F, 9e5F, -9e5F}) {
      Floats lone(256);
      lone[70] = value;
      // Each zero beside it may be what is left of a scale and an offset, both rounded to f16.
      EXPECT_LT(relative_error(lone, name), 0x1p-10 * std::sqrt(32)) << name << " " << value;
      EXPECT_LT(relative_error(Floats(256, value), name), 0.002) << name << " " << value;
    }
    for (const float value : {NAN, INFINITY, -1e9F}) EXPECT_THROW(rounded(Floats(256, value), name), kit::Error);
  }
}

}  // namespace
}  // namespace engine::encodings
