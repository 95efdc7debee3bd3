// Encodings, random numbers, sampling and the reference ops, against values that come from elsewhere.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <engine/kit/builder.hpp>
#include <engine/kit/random.hpp>
#include <engine/kit/reference.hpp>
#include <set>

#include "tests/support/files.hpp"

namespace engine::kit {
namespace {

using Floats = std::vector<float>;

TEST(Encodings, DecodeToTheBitsOfTheGgufPackage) {
  for (const Encoding& encoding : encodings()) {
    const std::string name(encoding.name);
    if (name.ends_with("_wide")) continue;  // in no file; the tests of widening check them
    const std::string file = testing::read_file(testing::source_folder() / "tests/sdk/encodings" / (name + ".bin"));
    Floats decoded(512);
    const size_t stored = encoding.row_bytes(decoded.size());
    ASSERT_EQ(file.size(), stored + 4 * decoded.size()) << name;
    const auto* bytes = reinterpret_cast<const std::byte*>(file.data());
    encoding.decode(bytes, decoded.size() / encoding.block_size, decoded.data());
    EXPECT_TRUE(to_bytes(decoded) == Bytes(bytes + stored, bytes + file.size())) << name;
    if (encoding.unpack == nullptr) continue;
    IntegerBlock block;
    encoding.unpack(bytes, block);
    for (uint32_t i = 0; i < encoding.block_size; ++i) {
      const uint32_t group = i / encoding.group_size;
      const float scale = encoding.exponent_scale ? std::ldexp(1.0F, block.scale - 128) : from_f16(block.scale);
      ASSERT_EQ(decoded[i], encoding.unit * scale * block.group_scales[group] * encoding.level(block.quants[i]) +
                                from_f16(block.offset) * block.group_offsets[group])
          << name;
    }
  }
}

TEST(Encodings, HalvesRoundToNearestEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float middle = (from_f16(bits) + from_f16(bits + 1)) / 2;
    ASSERT_EQ(to_f16(-from_f16(bits)), bits | 0x8000);
    ASSERT_EQ(to_f16(middle), bits + bits % 2);
    ASSERT_EQ(to_f16(std::nextafter(middle, 1e9F)), bits + 1);
  }
  EXPECT_EQ(from_f16(to_f16(65520)), INFINITY);
  EXPECT_TRUE(std::isnan(from_f16(to_f16(NAN))));
  EXPECT_EQ(to_bf16(1 + 0x1p-8F), 0x3F80);
  EXPECT_EQ(to_bf16(1 + 0x3p-8F), 0x3F82);
}

TEST(Random, IsTheStreamOfCurandsHostGenerator) {
  struct Draw {
    size_t index;
    uint32_t word;
    float uniform;
  };
  const std::vector<Draw> draws = {{0, 0x48f72f3b, 0x1.23dcbcp-2F},      {1, 0xdbc216a9, 0x1.b7842ep-1F},
                                   {3, 0xfa6f9c72, 0x1.f4df38p-1F},      {4, 0x4dfeaffa, 0x1.37facp-2F},
                                   {262143, 0xdc6b5342, 0x1.b8d6a6p-1F}, {262144, 0x13503506, 0x1.35035p-4F},
                                   {1048575, 0x29d8c452, 0x1.4ec622p-3F}};
  Floats numbers(draws.back().index + 1);
  fill_uniform(op::Random{}.seed, numbers);
  for (const Draw& draw : draws) {
    EXPECT_EQ(stream_word(op::Random{}.seed, draw.index), draw.word);
    EXPECT_EQ(numbers[draw.index], draw.uniform);
  }
}

std::set<uint32_t> tokens_drawn(const Floats& logits, SamplingRow row) {
  std::set<uint32_t> tokens;
  for (row.position = 0; row.position < 500; ++row.position) tokens.insert(sample(logits, row).token);
  return tokens;
}

const Floats tenths = {std::log(0.2F), std::log(0.4F), std::log(0.1F), std::log(0.3F)};

TEST(Sampling, FiltersApplyInOrderAndKeepTiesTogether) {
  using Set = std::set<uint32_t>;
  EXPECT_EQ(tokens_drawn({1, 3, 3}, {}), Set({1}));
  EXPECT_EQ(tokens_drawn(tenths, {.temperature = 1, .top_k = 2}), Set({1, 3}));
  EXPECT_EQ(tokens_drawn(tenths, {.temperature = 1, .top_p = 0.71F}), Set({0, 1, 3}));
  EXPECT_EQ(tokens_drawn(tenths, {.temperature = 1, .top_k = 3, .top_p = 0.71F}), Set({1, 3}));
  EXPECT_EQ(tokens_drawn(tenths, {.temperature = 1, .top_p = 0}), Set({1}));
  EXPECT_EQ(tokens_drawn(tenths, {.temperature = 1, .min_p = 0.49F}), Set({0, 1, 3}));
  EXPECT_EQ(tokens_drawn(tenths, {.temperature = 0.5F, .min_p = 0.49F}), Set({1, 3}));
  EXPECT_EQ(tokens_drawn({1, 2, 1, 0}, {.temperature = 1, .top_k = 2}), Set({0, 1, 2}));
  EXPECT_EQ(tokens_drawn({1, 1, 1, 0}, {.temperature = 1, .top_p = 0.1F}), Set({0, 1, 2}));
  EXPECT_EQ(tokens_drawn(tenths, {.temperature = 1, .top_k = 2, .mask = {0b1101}}), Set({0, 3}));
  EXPECT_EQ(tokens_drawn({4, 3}, {.adjustments = {{0, 2, 0.5F}}}), Set({1}));
  EXPECT_EQ(tokens_drawn({-1, -1.2F}, {.adjustments = {{0, 2, 0.5F}}}), Set({1}));
}

TEST(Sampling, DrawsInProportionToTheWeights) {
  std::array<double, 4> shares = {};
  for (uint64_t i = 0; i < 20000; ++i) shares[sample(tenths, {.temperature = 1, .position = i}).token] += 1 / 20000.0;
  for (size_t token = 0; token < 4; ++token) EXPECT_NEAR(shares[token], std::exp(tenths[token]), 0.014);  // 4 sigma
}

TEST(Sampling, ShortcutsPickWhatTheDefinitionPicks) {
  Floats logits(3000);
  fill_uniform(1, logits);
  for (float& logit : logits) logit *= 30;
  for (uint64_t position = 0; position < 100; ++position) {
    Floats scores;
    for (uint32_t token = 0; token < logits.size(); ++token) {
      const double u = ((philox(7, token / 4, position)[token % 4] >> 9U) + 0.5) / 0x1p23;
      scores.push_back(logits[token] / 1.5 - std::log(-std::log(u)));
    }
    EXPECT_EQ(sample(logits, {.temperature = 1.5F, .seed = 7, .position = position}).token, sample(scores, {}).token);
  }
}

TEST(Sampling, TopPCutsWhereASortWould) {
  Floats logits(300);
  fill_uniform(2, logits);
  for (float& logit : logits) logit /= 8;  // many tokens to each bin of the histogram, and all likely to be drawn
  Floats sorted = logits;
  std::sort(sorted.rbegin(), sorted.rend());
  double total = 0;
  for (const float logit : sorted) total += std::exp(logit);
  for (const float top_p : {0.05F, 0.1F}) {
    size_t kept = 0;
    for (double above = 0; above < top_p * total; ++kept) above += std::exp(sorted[kept]);
    const std::set<uint32_t> drawn = tokens_drawn(logits, {.temperature = 1, .top_p = top_p});
    EXPECT_EQ(drawn.size(), kept);
    for (const uint32_t token : drawn) EXPECT_GE(logits[token], sorted[kept - 1]);
  }
}

TEST(Sampling, LogprobsIgnoreAdjustmentsAndBadLogitsAreFlagged) {
  const Sample result = sample(tenths, {.logprobs = 3, .adjustments = {{2, 1, 9}}});
  EXPECT_NEAR(result.logprob, std::log(0.1), 1e-6);
  ASSERT_EQ(result.top.size(), 2U);
  EXPECT_EQ(result.top[1].token, 3U);
  EXPECT_NEAR(result.top[1].logprob, std::log(0.3), 1e-6);
  EXPECT_TRUE(sample(Floats{0, NAN}, {.mask = {1}}).non_finite);
  EXPECT_TRUE(sample(Floats{0, INFINITY}, {}).non_finite);
  EXPECT_TRUE(sample(Floats{0, -INFINITY}, {.mask = {2}}).non_finite);
  EXPECT_FALSE(sample(Floats{0, -INFINITY}, {}).non_finite);
}

struct Operand {
  Value shape;
  Bytes data;
  bool constant = false;
};

// Every example has two tokens.
Operand rows(const Floats& x) { return {{Type::f32, Axis::tokens, {std::ssize(x) / 2}}, to_bytes(x)}; }
Operand integers(const std::vector<int32_t>& x) { return {{Type::i32, Axis::tokens}, to_bytes(x)}; }
Operand constant(std::vector<int64_t> dimensions, const Floats& x) {
  return {{Type::f32, Axis::fixed, std::move(dimensions)}, to_bytes(x), true};
}

void expect_op(const Op& op, std::vector<Operand> operands, const Floats& expected,
               const std::vector<int64_t>& dimensions = {}) {
  Model model;
  ProgramBuilder builder(model);
  std::vector<ValueId> ids;
  ids.reserve(operands.size());
  for (const Operand& x : operands) {
    ids.push_back(x.constant ? builder.constant({"w", "f32", x.shape.dimensions}) : builder.input(x.shape));
  }
  const Value& shape = builder.value(builder.add(op, ids, dimensions));
  const Step step = {.sequences = {{2}}, .wanted = {1}};
  Floats output(shape.elements(step.counts()));
  Call call = {model.programs[0].nodes[0], step, {}, {&shape, shape.rows(step.counts()), shape.width(), output.data()}};
  for (Operand& x : operands)
    call.inputs.push_back({&x.shape, x.shape.rows(step.counts()), x.shape.width(), x.data.data()});
  run_reference(call);
  ASSERT_EQ(output.size(), expected.size()) << name_of(op);
  for (size_t i = 0; i < output.size(); ++i) EXPECT_NEAR(output[i], expected[i], 2e-6) << name_of(op) << " at " << i;
}

TEST(Reference, OpsGiveWhatIsWorkedOutOnPaper) {
  const Operand x = rows({1, 2, 3, 4});
  const Operand table = constant({3, 2}, {1, 0, 0, 1, 2, -1});
  const float ln3 = std::log(3.0F);
  expect_op(op::Embed{}, {table, integers({2, 3})}, {2, -1, 0, 0});
  expect_op(op::SelectRows{}, {x}, {3, 4});
  expect_op(op::Linear{}, {x, table, constant({3}, {0, 0, 10})}, {1, 2, 10, 3, 4, 12});
  expect_op(op::Matmul{true}, {x, table}, {1, 2, 0, 3, 4, 2});
  expect_op(op::Matmul{}, {constant({2, 1, 2}, {1, 2, 3, 4}), constant({2, 2, 1}, {1, 1, 2, -1})}, {3, 2});
  expect_op(op::RmsNorm{3, 2}, {rows({1, -1, 1, 5, 0, 0, 5, 1}), constant({2}, {1, 2})},
            {.5, -1, .25, 2.5, 0, 0, 1.25, .5});
  expect_op(op::LayerNorm{0}, {rows({1, 3, 9, 1}), constant({2}, {1, 2}), constant({2}, {0, 5})}, {-1, 7, 1, 3});
  expect_op(op::Unary{Function::sqrt, 4, 3}, {rows({1, 4})}, {6, 12});
  expect_op(op::Binary{Operator::subtract}, {x, constant({2}, {1, 3})}, {0, -1, 2, 1});
  expect_op(op::Binary{Operator::divide}, {x, rows({2, 4})}, {.5, 1, .75, 1});
  expect_op(op::Glu{Function::relu}, {rows({-1, 2}), rows({5, 7})}, {0, 14});
  expect_op(op::Slice{1}, {x}, {2, 4}, {1});
  expect_op(op::Concat{}, {x, rows({8, 9})}, {1, 2, 8, 3, 4, 9});
  expect_op(op::Reshape{}, {x}, {1, 2, 3, 4}, {2, 1});
  expect_op(op::Reduce{Reduction::mean}, {x}, {1.5, 3.5});
  expect_op(op::Softmax{}, {rows({0, ln3, 500, 500})}, {.25, .75, .5, .5});

  const std::vector<Operand> turned = {rows({1, 2, 3, 4, 5, 1, 2, 3, 4, 5}), integers({0, 1}),
                                       constant({2}, {std::acos(0.0F), 0})};
  expect_op(op::Rope{}, turned, {1, 2, 3, 4, 5, -3, 2, 1, 4, 5});
  expect_op(op::Rope{0, true, 2}, turned, {2, 4, 6, 8, 5, -4, 2, 6, 8, 5});

  // The two keys weigh 1 and 3.
  std::vector<Operand> attended = {rows({2, 2}), rows({0, ln3}), rows({4, 8})};
  expect_op(op::Attention{.scale = 0.5F}, attended, {4, 7});
  expect_op(op::Attention{.scale = 0.5F, .causal = false}, attended, {7, 7});
  expect_op(op::Attention{.causal = false, .window = 1}, attended, {4, 8});
  expect_op(op::Attention{.scale = 99, .soft_cap = ln3}, attended, {4, 7});
  attended.push_back(constant({1}, {0}));
  expect_op(op::Attention{.scale = 0.5F}, attended, {2, 5.6F});
  expect_op(op::Attention{4, 2}, {rows(Floats(8)), rows(Floats(4)), rows({1, 2, 3, 6})}, {1, 1, 2, 2, 2, 2, 4, 4});
}

TEST(Reference, FunctionsMatchTheirDefinitions) {
  for (const double x : {-3.0, -0.5, 2.0}) {
    const auto at = [&](Function function) { return apply(function, static_cast<float>(x)); };
    EXPECT_NEAR(at(Function::silu), x / (1 + std::exp(-x)), 1e-6);
    EXPECT_NEAR(at(Function::gelu), x / 2 * (1 + std::erf(x / std::sqrt(2))), 1e-6);
    EXPECT_NEAR(at(Function::gelu_tanh), x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))),
                1e-6);
    EXPECT_NEAR(at(Function::softplus), std::log(1 + std::exp(x)), 1e-6);
  }
}

TEST(Reference, ALinearSpreadOverThreadsAddsEveryProduct) {
  constexpr int64_t size = 1501;
  Floats weight(size * size);
  for (int64_t row = 0; row < size; ++row) weight[row * size + (size - 1 - row)] = 1;
  Floats x(2 * size);
  fill_uniform(3, x);
  Floats expected(x.rend() - size, x.rend());
  expected.insert(expected.end(), x.rbegin(), x.rbegin() + size);
  expect_op(op::Linear{}, {rows(x), constant({size, size}, weight)}, expected);
}

}  // namespace
}  // namespace engine::kit
