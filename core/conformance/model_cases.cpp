// Whole small models, in which the fusions fire together and scratch memory is reused.
#include <cmath>

#include "core/conformance/pager.hpp"
#include "core/conformance/trial.hpp"

namespace engine::conformance {
namespace {

namespace op = kit::op;
using kit::ValueId;

constexpr uint32_t vocabulary = 259;

struct Design {
  const char* name;
  uint32_t width;
  uint32_t hidden;
  uint32_t heads;
  uint32_t kv_heads;
  uint32_t head_size;
  const char* encoding;
  const char* finer_encoding;  // of the embedding, the values and the way down
  bool biased = false;
  bool head_norm = false;
  bool classic = false;  // layer_norm, gelu and no rope
  bool exact = false;
  std::vector<uint32_t> windows = {0};  // layers take turns
};

ValueId attend(TestModel& model, const Design& design, ValueId x, ValueId positions, uint32_t pool) {
  const uint32_t size = design.head_size;
  const ValueId normed = model.norm(x, design.classic);
  const auto project_heads = [&](uint32_t heads) {
    ValueId y = model.linear(normed, design.encoding, heads * size, design.biased);
    if (design.head_norm) y = model.add(op::RmsNorm{1e-6F, size}, {y, model.norm_weight(size)});
    return design.classic ? y : model.add(op::Rope{size}, {y, positions, model.frequencies(size / 2)});
  };
  const ValueId query = project_heads(design.heads);
  const ValueId key = project_heads(design.kv_heads);
  const ValueId value = model.linear(normed, design.finer_encoding, design.kv_heads * size, design.biased);
  const uint32_t cache =
      model.cache({kit::CacheKind::paged, design.exact ? "f32" : "f16", pool, design.kv_heads, size, size});
  const float scale = 1 / std::sqrt(static_cast<float>(size));
  return model.attention({design.heads, design.kv_heads, scale, true, design.windows[pool]}, {query, key, value},
                         cache);
}

ValueId feed_forward(TestModel& model, const Design& design, ValueId x) {
  const ValueId normed = model.norm(x, design.classic);
  const ValueId up = model.linear(normed, design.encoding, design.hidden, design.classic);
  const ValueId hidden = design.classic
                             ? model.add(op::Unary{kit::Function::gelu_tanh}, {up})
                             : model.add(op::Glu{}, {model.linear(normed, design.encoding, design.hidden), up});
  return model.linear(hidden, design.finer_encoding, design.width, design.classic);
}

// Ids and positions go in. The first layer's result and the logits, through the tied embedding, come out.
void build(TestModel& model, const Design& design) {
  model.exact = design.exact;
  const ValueId table = model.matrix(design.finer_encoding, vocabulary, design.width, 1);
  ValueId x = model.add(op::Embed{}, {table, model.integers()});
  const ValueId positions = model.integers();
  for (uint32_t layer = 0; layer < 2; ++layer) {
    ValueId attended = attend(model, design, x, positions, layer % design.windows.size());
    if (layer == 1) {
      model.program.output(x);
      attended = model.add(op::SelectRows{}, {attended});
      x = model.add(op::SelectRows{}, {x});
    }
    x = model.add(op::Binary{}, {x, model.linear(attended, design.encoding, design.width, design.classic)});
    x = model.add(op::Binary{}, {x, feed_forward(model, design, x)});
  }
  model.program.output(model.add(op::Linear{}, {model.norm(x, design.classic), table}));
}

// A chunk of 70 tokens wants no rows, one of 5 wants all, and the others want their last.
kit::Step complete(kit::Step step, Generator& generator) {
  std::vector<int32_t> ids;
  for (const kit::Sequence& sequence : step.sequences) {
    for (uint32_t i = 0; i < sequence.tokens; ++i) {
      if (sequence.tokens == 5 || (i + 1 == sequence.tokens && sequence.tokens != 70))
        step.wanted.push_back(ids.size());
      ids.push_back(static_cast<int32_t>(generator.below(vocabulary)));
    }
  }
  step.inputs = {kit::to_bytes(ids), positions_of(step)};
  return step;
}

void converse(Session& session, Trial& trial, const Design& design, bool overlapped) {
  Pager pager(session.generator, trial.limits().page_size, design.windows);
  trial.reserve_state(pager.state());
  bool in_flight = false;
  for (const std::vector<Pager::Run>& runs : conversation()) {
    const kit::Step step = complete(pager.step(runs), session.generator);
    if (!overlapped) {
      trial.run(step);
      continue;
    }
    trial.submit(step);
    if (in_flight) trial.wait();
    in_flight = true;
  }
  if (in_flight) trial.wait();
}

const Design llama = {"llama", 256, 512, 4, 1, 64, "q4_k", "q6_k"};

void run_design(Session& session, const Design& design, bool overlapped) {
  TestModel model(session.generator);
  build(model, design);
  Trial trial(session, model);
  converse(session, trial, design, overlapped);
  trial.finish();
}

void reload(Session& session) {
  TestModel model(session.generator);
  build(model, llama);
  for (int round = 0; round < 2; ++round) {
    Trial trial(session, model);
    trial.reserve_state({{1}});
    Pager pager(session.generator, trial.limits().page_size, llama.windows);
    for (const uint32_t first : {0, 1}) {
      trial.reserve_state({{pager.state().pages[0] + first * 100}});
      pager.rewind(0);
      for (const uint32_t tokens : {9, 1}) trial.run(complete(pager.step({{0, tokens}}), session.generator));
    }
    trial.submit(complete(pager.step({{0, 1}}), session.generator));  // unloading drops it
    trial.finish();
  }
}

// The first program writes a cache that the second reads, through the same weight. The third has no varying axis.
void run_programs(Session& session) {
  TestModel model(session.generator);
  const op::Attention attention = {4, 1, 0.02F};
  const uint32_t cache = model.cache({kit::CacheKind::paged, "f16", 0, 1, 64, 64});
  const ValueId weight = model.matrix("q8_0", 256, 256);
  const uint32_t shared = model.program.value(weight).constant;
  const ValueId query = model.add(op::Linear{}, {model.rows(256), weight});
  model.program.output(model.attention(attention, {query, model.rows(64), model.rows(64)}, cache));
  model.next_program();
  const ValueId read = model.attention(attention, {model.rows(256)}, cache);
  model.program.output(model.add(op::Linear{}, {read, model.program.constant(shared)}));
  model.next_program();
  model.program.output(model.add(op::Random{5}, {}, {7, 43}));

  Trial trial(session, model);
  Pager pager(session.generator, trial.limits().page_size, {0});
  trial.reserve_state(pager.state());
  for (const uint32_t tokens : {33, 1, 1}) {
    kit::Step step = pager.step({{0, tokens}});
    for (step.program = 0; step.program < 2; ++step.program) {
      trial.fill_inputs(step);
      trial.submit(step);
    }
    trial.wait();
    trial.submit({.program = 2});
    trial.wait();
    trial.wait();
  }
  trial.finish();
}

}  // namespace

void add_model_cases(Cases& cases) {
  const std::vector<Design> designs = {
      llama,
      {"tiny-exact", 64, 172, 8, 4, 8, "f32", "f32", false, false, false, true},
      {"qwen2", 224, 416, 7, 1, 32, "q5_0", "q8_0", true},
      {"qwen3-windows", 192, 320, 4, 2, 128, "bf16", "bf16", false, true, false, false, {24, 0}},
      {"gpt2", 192, 768, 3, 3, 64, "f16", "f16", true, false, true}};
  for (const Design& design : designs) {
    cases.push_back(
        {std::string("model/") + design.name, [=](Session& session) { run_design(session, design, false); }});
  }
  cases.push_back({"model/two-steps-in-flight", [](Session& session) { run_design(session, llama, true); }});
  cases.push_back({"model/reserve-and-load-again", reload});
  cases.push_back({"model/several-programs", run_programs});
}

}  // namespace engine::conformance
