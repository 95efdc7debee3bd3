// Attention, alone and with the norms and ropes that backends fuse into it, over the ways in which pages are used.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/format.hpp"
#include "core/conformance/pager.hpp"
#include "core/conformance/trial.hpp"

namespace engine::conformance {
namespace {

namespace op = kit::op;
using kit::ValueId;

struct Shape {
  uint32_t heads = 4;
  uint32_t kv_heads = 1;
  uint32_t key_size = 64;
  uint32_t value_size = 0;  // 0 for the key's
  uint32_t window = 0;
  float soft_cap = 0;
  bool sinks = false;
  bool causal = true;
  const char* cache = "f16";  // or null
  bool exact = false;
  bool head_norm = false;
  uint32_t rope_pairs = 0;
  bool interleaved = false;
  bool second_reader = false;
  uint32_t page_size = 16;
  bool value_norm = false;
};

// The inputs are the query, the key, the value and, with a rope, the positions.
void build(TestModel& model, const Shape& shape) {
  model.exact = shape.exact;
  const uint32_t value_size = shape.value_size == 0 ? shape.key_size : shape.value_size;
  const ValueId given_query = model.rows(shape.heads * shape.key_size);
  ValueId query = given_query;
  ValueId key = model.rows(shape.kv_heads * shape.key_size);
  ValueId value = model.rows(shape.kv_heads * value_size);
  if (shape.value_norm) value = model.add(op::RmsNorm{1e-6F, value_size}, {value});
  if (shape.head_norm) {
    for (ValueId* x : {&query, &key}) {
      *x = model.add(op::RmsNorm{1e-6F, shape.key_size}, {*x, model.norm_weight(shape.key_size)});
    }
  }
  if (shape.rope_pairs != 0) {
    const op::Rope rope = {shape.key_size, shape.interleaved, 2 * shape.rope_pairs < shape.key_size ? 1.25F : 1};
    const ValueId positions = model.integers();
    const ValueId frequencies = model.frequencies(shape.rope_pairs);
    for (ValueId* x : {&query, &key}) *x = model.add(rope, {*x, positions, frequencies});
  }
  const uint32_t cache =
      shape.cache == nullptr
          ? kit::none
          : model.cache({kit::CacheKind::paged, shape.cache, 0, shape.kv_heads, shape.key_size, value_size});
  op::Attention attention = {shape.heads,  shape.kv_heads, 1 / std::sqrt(static_cast<float>(shape.key_size)),
                             shape.causal, shape.window,   shape.soft_cap};
  const ValueId sinks = shape.sinks ? model.norm_weight(shape.heads) : kit::none;
  model.program.output(model.attention(attention, {query, key, value, sinks}, cache));
  attention.scale /= 2;
  if (shape.second_reader) model.program.output(model.attention(attention, {given_query}, cache));
}

struct Stage {
  Generator& generator;
  Trial& trial;
  Pager& pager;
  const kit::Program& program;

  // The sharpness of attention varies from token to token: flat shows a lost position, and sharp a wrong score.
  kit::Step step(const std::vector<Pager::Run>& runs) const {
    kit::Step step = pager.step(runs);
    for (size_t input = 0; input < 3; ++input) {
      const size_t width = program.values[program.inputs[input]].width();
      std::vector<float> numbers;
      for (uint32_t row = 0; row < step.counts().tokens; ++row) {
        const float deviation = input != 0 ? 1 : generator.below(2) == 0 ? 0.5F : 3;
        for (const float number : generator.bells(width, deviation)) numbers.push_back(number);
      }
      step.inputs.push_back(kit::to_bytes(numbers));
    }
    if (program.inputs.size() > 3) step.inputs.push_back(positions_of(step, 7));  // a position is not a cache index
    return step;
  }

  void run(const std::vector<Pager::Run>& runs) const { trial.run(step(runs)); }
};

void converse(const Stage& stage) {
  for (const std::vector<Pager::Run>& runs : conversation()) stage.run(runs);
}

void prefill_long(const Stage& stage) {
  stage.run({{0, 300}});
  stage.run({{0, 33}, {1, 130}});
  stage.run({{0, 1}});
}

// The context is joined from short sequences, which costs the references little.
void decode_deep(const Stage& stage) {
  const uint32_t piece = std::max(stage.trial.limits().page_size, 32U);
  for (uint32_t length = 0; length < 3000; length += piece) {
    for (uint32_t filled = 0; filled < piece; filled += 32) {
      stage.trial.submit(stage.step({{1, 32}}));
      stage.trial.wait();
    }
    stage.pager.append(1, 0);
  }
  for (const uint32_t tokens : {1, 1, 5, 1, 17}) stage.run({{0, tokens}});
  stage.run({{2, 1}, {0, 1}});
}

void share_pages(const Stage& stage) {
  stage.run({{0, 2 * std::min(stage.trial.limits().page_size, 128U) + 5}});
  stage.pager.fork(0, 1);
  stage.pager.fork(1, 2);  // copies are made in order, so this one reads what the first wrote
  stage.trial.submit(stage.step({{0, 1}, {1, 9}, {2, 1}}));
  stage.trial.wait();
  stage.run({{2, 1}, {1, 1}, {0, 1}});
  stage.pager.fork(0, 3);
  stage.run({{3, 1}});
}

void decode_many(const Stage& stage) {
  std::vector<Pager::Run> runs;
  runs.reserve(16);
  for (int sequence = 0; sequence < 16; ++sequence) runs.push_back({sequence, 1 + stage.generator.below(19)});
  stage.run(runs);
  for (Pager::Run& run : runs) run.tokens = 1;
  stage.run(runs);
}

// What lies in a page beyond a sequence's end is undefined, and must not reach the output even with a weight of zero.
void reuse_spoilt_pages(const Stage& stage) {
  kit::Step spoiling = stage.step({{0, 128}});
  for (kit::Bytes& input : spoiling.inputs) {
    input = kit::to_bytes(std::vector<float>(input.size() / sizeof(float), std::numeric_limits<float>::quiet_NaN()));
  }
  stage.trial.submit(spoiling, false);
  stage.trial.wait();
  stage.pager.rewind(0);
  for (const uint32_t tokens : {1, 2, 33, 1, 70}) stage.run({{0, tokens}});
}

void add_case(Cases& cases, const std::string& name, const Shape& shape, void (*script)(const Stage&) = converse) {
  cases.push_back({"attention/" + name, [=](Session& session) {
                     TestModel model(session.generator);
                     build(model, shape);
                     Trial trial(session, model, limits_for(session.target.device, shape.page_size));
                     const std::vector<uint32_t> windows(model.model.pool_count, shape.window);
                     Pager pager(session.generator, trial.limits().page_size, windows, trial.limits().context);
                     if (!windows.empty()) trial.reserve_state(pager.state());
                     script({session.generator, trial, pager, model.model.programs[0]});
                     trial.finish();
                   }});
}

}  // namespace

void add_attention_cases(Cases& cases) {
  for (const Shape& shape : {Shape{8, 2, 8}, Shape{3, 3, 24}, Shape{}, Shape{7, 1, 64}, Shape{6, 2, 80},
                             Shape{8, 1, 128}, Shape{2, 2, 256}, Shape{4, 1, 512}}) {
    add_case(cases, format("heads/{}:{}x{}", shape.heads, shape.kv_heads, shape.key_size), shape);
  }
  add_case(cases, "narrow-values", {.key_size = 96, .value_size = 64});
  add_case(cases, "window", {.window = 21});
  add_case(cases, "window-long-prefill", {.window = 21}, prefill_long);
  add_case(cases, "soft-cap", {.soft_cap = 4});
  add_case(cases, "sinks", {.sinks = true});
  add_case(cases, "non-causal", {.causal = false});
  add_case(cases, "no-cache", {.cache = nullptr});
  add_case(cases, "no-cache-non-causal-window", {.window = 12, .causal = false, .cache = nullptr});
  add_case(cases, "read-only-cache", {.second_reader = true});
  add_case(cases, "f32-cache", {.cache = "f32"});
  add_case(cases, "q8-cache", {.kv_heads = 2, .key_size = 128, .cache = "q8", .head_norm = true, .rope_pairs = 64});
  add_case(cases, "q8-cache-shared-pages", {.cache = "q8"}, share_pages);
  add_case(cases, "q8-cache-spoilt-pages", {.cache = "q8"}, reuse_spoilt_pages);
  add_case(cases, "value-norm", {.kv_heads = 2, .head_norm = true, .rope_pairs = 32, .value_norm = true});
  add_case(cases, "no-cache-encoder", {.heads = 3, .kv_heads = 3, .key_size = 32, .causal = false, .cache = nullptr});
  add_case(cases, "exact", {.cache = "f32", .exact = true, .head_norm = true, .rope_pairs = 32});
  add_case(cases, "rope-interleaved", {.heads = 6, .kv_heads = 2, .rope_pairs = 32, .interleaved = true});
  add_case(cases, "rope-partial", {.heads = 2, .kv_heads = 2, .key_size = 80, .rope_pairs = 10});
  add_case(cases, "head-norm-rope", {.kv_heads = 2, .key_size = 128, .head_norm = true, .rope_pairs = 64});
  add_case(cases, "long-prefill", {}, prefill_long);
  add_case(cases, "deep/4:1x64", {}, decode_deep);
  add_case(cases, "deep/8:2x128-rope", {.heads = 8, .kv_heads = 2, .key_size = 128, .rope_pairs = 64}, decode_deep);
  add_case(cases, "deep/sinks", {.sinks = true}, decode_deep);
  add_case(cases, "deep/window", {.window = 1100}, decode_deep);
  add_case(cases, "pages/shared-and-copied", {}, share_pages);
  add_case(cases, "pages/many-sequences", {}, decode_many);
  add_case(cases, "pages/spoilt", {}, reuse_spoilt_pages);
  add_case(cases, "pages/smallest", {.page_size = 1});
  add_case(cases, "pages/large", {.page_size = 256}, prefill_long);
}

}  // namespace engine::conformance
