// Routing and experts, apart and together.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/format.hpp"
#include "core/conformance/trial.hpp"

namespace engine::conformance {
namespace {

namespace op = kit::op;
using kit::ValueId;

// Logits of a few values only, so that most choices are ties. Some rows are far from zero, and some hold a NaN.
void make_ties(Generator& generator, kit::Step& step) {
  std::vector<float> logits(step.inputs[0].size() / sizeof(float));
  const size_t width = logits.size() / step.counts().tokens;
  for (size_t first = 0; first < logits.size(); first += width) {
    const float middle = 200 * (static_cast<float>(generator.below(3)) - 1);
    for (size_t i = 0; i < width; ++i) logits[first + i] = middle + static_cast<float>(generator.below(width / 3)) / 4;
    if (generator.below(3) == 0) logits[first + generator.below(width)] = NAN;
  }
  step.inputs[0] = kit::to_bytes(logits);
}

void make_distinct(Generator& generator, kit::Step& step) {
  step.inputs[0] = kit::to_bytes(generator.bells(step.inputs[0].size() / sizeof(float), 2));
}

void add_routing_case(Cases& cases, uint32_t experts, op::MoeRoute route, bool scaled, bool ties = false) {
  const auto build = [=](TestModel& model) {
    model.add(route, {model.rows(experts), scaled ? model.norm_weight(experts) : kit::none});
    for (const ValueId output : model.program.last_outputs()) model.program.output(output);
  };
  cases.push_back(stateless_case(format("moe_route/{}-of-{}{}{}{}", route.top_k, experts,
                                        route.normalise ? "" : "-of-all", scaled ? "-scaled" : "", ties ? "-ties" : ""),
                                 {1, 5, 70}, build, ties ? make_ties : make_distinct));
}

enum class Choice { even, crowded, some_invalid };

struct Mixture {
  uint32_t width;
  uint32_t top_k;
  TestModel::Experts experts;
  Choice choice = Choice::even;
  bool exact = false;
};

void choose(Generator& generator, kit::Step& step, const Mixture& mixture) {
  // When crowded, every row takes the same few experts, and the others get none.
  std::vector<int32_t> pool(mixture.choice == Choice::crowded ? mixture.top_k : mixture.experts.count);
  std::iota(pool.begin(), pool.end(), mixture.experts.count - pool.size());
  if (mixture.choice == Choice::some_invalid) pool.insert(pool.end(), {-1, static_cast<int32_t>(pool.size()), 1 << 30});
  std::vector<int32_t> ids;
  for (uint32_t row = 0; row < step.counts().tokens; ++row) {
    for (uint32_t i = 0; i < mixture.top_k; ++i) {
      std::swap(pool[i], pool[i + generator.below(pool.size() - i)]);
      ids.push_back(pool[i]);
    }
  }
  step.inputs[1] = kit::to_bytes(ids);
}

void add_mixture_case(Cases& cases, const std::string& name, const Mixture& mixture,
                      const std::vector<uint32_t>& token_counts = few_token_counts) {
  const auto build = [=](TestModel& model) {
    model.exact = mixture.exact;
    const ValueId x = model.rows(mixture.width);
    const ValueId ids = model.program.input({kit::Type::i32, kit::Axis::tokens, {mixture.top_k}});
    model.program.output(model.experts(x, {ids, model.rows(mixture.top_k)}, mixture.experts));
  };
  cases.push_back(stateless_case("moe_ffn/" + name, token_counts, build,
                                 [=](Generator& generator, kit::Step& step) { choose(generator, step, mixture); }));
}

// As in a model: a norm, an exact router, the experts and the residual.
void add_block_case(Cases& cases, const std::string& name, const Mixture& mixture, bool scaled = false) {
  cases.push_back(stateless_case("moe_ffn/routed/" + name, {1, 2, 8, 9, 70}, [=](TestModel& model) {
    const ValueId x = model.rows(mixture.width);
    const ValueId normed = model.norm(x, false);
    model.exact = true;
    const ValueId logits = model.linear(normed, scaled ? "bf16" : "f32", mixture.experts.count, mixture.experts.biased);
    model.exact = false;
    model.add(op::MoeRoute{mixture.top_k}, {logits, scaled ? model.norm_weight(mixture.experts.count) : kit::none});
    const std::vector<ValueId> routes = model.program.last_outputs();
    const ValueId mixed = model.experts(normed, routes, mixture.experts);
    model.program.output(scaled ? mixed : model.add(op::Binary{}, {x, mixed}));
  }));
}

}  // namespace

void add_expert_cases(Cases& cases) {
  add_routing_case(cases, 128, {8}, false);
  add_routing_case(cases, 128, {8}, false, true);
  add_routing_case(cases, 256, {8}, true);
  add_routing_case(cases, 512, {10, false}, false, true);
  add_routing_case(cases, 60, {4, false}, true);
  add_routing_case(cases, 5, {1}, false);
  add_routing_case(cases, 3, {3}, false);

  for (const kit::Encoding& encoding : kit::encodings()) {
    const std::string name(encoding.name);
    add_mixture_case(cases, name, {256, 2, {name, name, 3, 256}}, {1, 17});
  }
  // A low limit, so that it is often reached.
  const op::MoeFfn clamped = {kit::Function::silu, 1.5F, 1.702F, 1};
  const Mixture qwen = {256, 4, {"q4_k", "q6_k", 12, 256}};
  const Mixture gemma = {256, 3, {"q4_k", "q5_0", 8, 96, false, {kit::Function::gelu_tanh}}};
  const Mixture oss = {160, 4, {"mxfp4", "mxfp4", 7, 160, true, clamped}};
  add_mixture_case(cases, "every-step-size", qwen, all_token_counts);
  add_mixture_case(cases, "gelu", gemma);
  add_mixture_case(cases, "clamped-biased", oss);
  add_mixture_case(cases, "long-rows", {2048, 2, {"q4_k", "q6_k", 2, 768}}, {1, 9});
  add_mixture_case(cases, "many-experts", {64, 8, {"q8_0", "q8_0", 256, 32}}, {1, 9, 70});
  add_mixture_case(cases, "crowded", {256, 2, {"q4_k", "q4_k", 6, 256}, Choice::crowded}, {8, 300});
  add_mixture_case(cases, "invalid-ids", {64, 2, {"f16", "f16", 4, 64, true}, Choice::some_invalid});
  add_mixture_case(cases, "tiny", {24, 2, {"bf16", "bf16", 5, 20}});
  add_mixture_case(cases, "exact", {64, 2, {"f32", "f32", 4, 44, true, clamped}, Choice::even, true});
  add_block_case(cases, "residual", qwen);
  add_block_case(cases, "scaled", gemma, true);
  add_block_case(cases, "clamped-biased", oss);
}

}  // namespace engine::conformance
