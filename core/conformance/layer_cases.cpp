// One whole layer of each family that is more than a Llama, and the groups that backends fuse in them.
#include <cmath>

#include "core/conformance/pager.hpp"
#include "core/conformance/trial.hpp"

namespace engine::conformance {
namespace {

namespace op = kit::op;
using kit::Function;
using kit::ValueId;

constexpr uint32_t width = 256;
constexpr uint32_t window = 24;

class Layer {
 public:
  explicit Layer(TestModel& model) : model_(model), x_(model.rows(width)), positions_(model.integers()) {}

  void qwen35_delta() {
    const op::GatedDelta rule = {4, 2, 64, true, 0.125F};
    const ValueId h = norm(x_);
    const ValueId mixed = model_.convolution(model_.linear(h, "q5_k", 512), 4, Function::silu);
    const ValueId gate = linear(h, 256);
    const ValueId read = model_.delta(rule, mixed, model_.linear(h, "q8_0", 8));
    finish(sum(x_, linear(model_.add(op::Glu{}, {gate, head_norm(read, 64)}), width)));
  }

  void qwen35_attention() {
    const ValueId h = norm(x_);
    const ValueId query = turn(head_norm(linear(h, 512), 256), 256, 32);
    const ValueId key = turn(head_norm(linear(h, 256), 256), 256, 32);
    const ValueId read = attend({2, 1, 0.0625F}, 256, {query, key, linear(h, 256)});
    finish(sum(x_, linear(model_.add(op::Glu{Function::sigmoid}, {linear(h, 512), read}), width)));
  }

  // As the last layer, on the wanted rows, of which a step may have none.
  void qwen35_experts() {
    const ValueId x = model_.add(op::SelectRows{}, {x_});
    const ValueId h = norm(x);
    const ValueId share = model_.add(op::Unary{Function::sigmoid}, {model_.linear(h, "f32", 1)});
    const ValueId hidden = model_.add(op::Binary{kit::Operator::multiply}, {gated(h, Function::silu), share});
    const ValueId shared = sum(x, linear(hidden, width));
    finish(sum(shared, mix(h, h, 4, {"q4_k", "q5_k", 16, 256})));
  }

  void gemma4() {
    const ValueId per_layer = model_.rows(3 * 64);
    ValueId h = norm(x_);
    const ValueId query = turn(head_norm(linear(h, 256), 128), 128, 64);
    const ValueId both = linear(h, 128);
    const ValueId key = turn(head_norm(both, 128), 128, 64);
    const ValueId value = model_.add(op::RmsNorm{1e-6F, 128}, {both});
    ValueId x = sum(x_, norm(linear(attend({2, 1, 0.1F, true, window}, 128, {query, key, value}), width)));
    x = sum(x, norm(linear(gated(norm(x), Function::gelu_tanh), width)));
    h = model_.add(op::Glu{Function::gelu_tanh}, {linear(x, 64), model_.add(op::Slice{64}, {per_layer}, {64})});
    finish(model_.add(op::Unary{Function::identity, 1, 0.6F}, {sum(x, norm(model_.linear(h, "q8_0", width)))}));
  }

  void gemma4_experts() {
    const ValueId dense = norm(linear(gated(norm(x_), Function::gelu_tanh), width));
    const ValueId routed = norm(x_);
    const ValueId mixed = mix(routed, norm(x_), 2, {"q4_k", "q8_0", 8, 96, false, {Function::gelu_tanh}});
    finish(sum(x_, norm(sum(dense, norm(mixed)))));
  }

  void gpt_oss() {
    ValueId h = norm(x_);
    const ValueId query = turn(model_.linear(h, "q8_0", 512, true), 64, 32);
    const ValueId key = turn(model_.linear(h, "q8_0", 64, true), 64, 32);
    const ValueId value = model_.linear(h, "q8_0", 64, true);
    const ValueId read = attend({8, 1, 0.125F, true, window}, 64, {query, key, value, model_.bias(8)});
    const ValueId x = sum(x_, model_.linear(read, "q8_0", width, true));
    h = norm(x);
    finish(sum(x, mix(h, h, 2, {"mxfp4", "mxfp4", 4, 160, true, {Function::silu, 2, 1.702F, 1}})));
  }

  void bert() {
    const auto dense = [&](ValueId x, size_t rows) { return model_.linear(x, "f16", rows, true); };
    const ValueId read =
        model_.attention({8, 8, 0.177F, false}, {dense(x_, width), dense(x_, width), dense(x_, width)}, kit::none);
    ValueId x = model_.norm(sum(x_, dense(read, width)), true);
    x = model_.norm(sum(x, dense(model_.add(op::Unary{Function::gelu}, {dense(x, 512)}), width)), true);
    finish(model_.add(op::Pool{}, {x}));
    const ValueId first = model_.add(op::Pool{kit::Pooling::first}, {x});
    finish(dense(model_.add(op::Unary{Function::tanh}, {dense(first, width)}), 1));
  }

  void pools() {
    for (const kit::Pooling pooling : {kit::Pooling::mean, kit::Pooling::first, kit::Pooling::last}) {
      finish(model_.add(op::Pool{pooling}, {x_}));
    }
  }

 private:
  void finish(ValueId x) { model_.program.output(x); }
  ValueId linear(ValueId x, size_t rows) { return model_.linear(x, "q4_k", rows); }
  ValueId sum(ValueId a, ValueId b) { return model_.add(op::Binary{}, {a, b}); }
  ValueId norm(ValueId x) { return model_.norm(x, false); }
  ValueId head_norm(ValueId x, uint32_t size) {
    return model_.add(op::RmsNorm{1e-6F, size}, {x, model_.norm_weight(size)});
  }
  ValueId gated(ValueId x, Function function) {
    return model_.add(op::Glu{function}, {linear(x, 256), linear(x, 256)});
  }

  ValueId turn(ValueId x, uint32_t size, size_t pairs) {
    return model_.add(op::Rope{size}, {x, positions_, model_.frequencies(pairs)});
  }

  ValueId attend(const op::Attention& op, uint32_t size, std::vector<ValueId> inputs) {
    return model_.attention(op, std::move(inputs),
                            model_.cache({kit::CacheKind::paged, "f16", 0, op.kv_heads, size, size}));
  }

  ValueId mix(ValueId routed, ValueId x, uint32_t top_k, const TestModel::Experts& experts) {
    model_.exact = true;
    const ValueId logits = model_.linear(routed, "f32", experts.count, experts.biased);
    model_.exact = false;
    model_.add(op::MoeRoute{top_k}, {logits});
    const std::vector<ValueId> routes = model_.program.last_outputs();
    return model_.experts(x, routes, experts);
  }

  TestModel& model_;
  ValueId x_;
  ValueId positions_;
};

void add_case(Cases& cases, const char* name, void (Layer::*build)(), uint32_t pool_window = 0) {
  cases.push_back({name, [=](Session& session) {
                     TestModel model(session.generator);
                     Layer layer(model);
                     (layer.*build)();
                     Trial trial(session, model);
                     Pager pager(session.generator, trial.limits().page_size,
                                 std::vector<uint32_t>(model.model.pool_count, pool_window));
                     if (model.model.caches.size() > model.model.pool_count) pager.use_slots(false);
                     if (!model.model.caches.empty()) trial.reserve_state(pager.state());
                     for (const std::vector<Pager::Run>& runs : conversation()) {
                       kit::Step step = pager.step(runs);
                       const uint32_t tokens = step.counts().tokens;
                       for (uint32_t row = 0; row < tokens && tokens != 70; row += 2) step.wanted.push_back(row);
                       trial.fill_inputs(step);
                       step.inputs[1] = positions_of(step);
                       trial.run(step);
                     }
                     trial.finish();
                   }});
}

// Alone, where the errors of no product hide a small fault.
void add_group_cases(Cases& cases) {
  cases.push_back(stateless_case("rms_norm/then-add-and-scale", few_token_counts, [](TestModel& model) {
    const ValueId sum = model.add(op::Binary{}, {model.rows(2560), model.norm(model.rows(2560), false)});
    model.program.output(model.add(op::Unary{Function::identity, 2, 0.3F}, {sum}));
  }));
  cases.push_back(stateless_case("rms_norm/then-add-and-project", all_token_counts, [](TestModel& model) {
    for (const auto& [encoding, columns] : {std::pair{"q8_0", 96}, {"q8_0", 5408}, {"f16", 100}, {"bf16", 100}}) {
      const ValueId sum = model.add(op::Binary{}, {model.rows(columns), model.norm(model.rows(columns), false)});
      const ValueId scaled = model.add(op::Unary{Function::identity, 1, 0.6F}, {sum});
      model.program.output(model.linear(model.norm(scaled, false), encoding, 20));
      model.program.output(scaled);
    }
  }));
  cases.push_back(stateless_case("glu/between-linears-beyond-f16", all_token_counts, [](TestModel& model) {
    for (const auto& [scale, down] : {std::pair{1e5F, "q8_0"}, {1e-6F, "q8_0"}, {1e5F, "bf16"}}) {
      const ValueId x = model.add(op::Unary{Function::identity, 1, scale}, {model.rows(256)});
      const ValueId hidden = model.add(op::Glu{}, {model.linear(x, "q8_0", 64), model.linear(x, "q8_0", 64)});
      model.program.output(model.linear(hidden, down, 20));
    }
  }));
  cases.push_back(stateless_case("rms_norm/then-gate", few_token_counts, [](TestModel& model) {
    for (const uint32_t group : {128, 12}) {
      const ValueId normed = model.add(op::RmsNorm{1e-6F, group}, {model.rows(384), model.norm_weight(group)});
      model.program.output(model.add(op::Glu{}, {model.rows(384), normed}));
    }
  }));
  cases.push_back(stateless_case("glu/of-a-linear-and-a-slice", all_token_counts, [](TestModel& model) {
    const ValueId gate = model.linear(model.norm(model.rows(512), false), "q4_k", 100, true);
    model.program.output(
        model.add(op::Glu{Function::gelu_tanh}, {gate, model.add(op::Slice{37}, {model.rows(300)}, {100})}));
  }));
}

}  // namespace

void add_layer_cases(Cases& cases) {
  add_group_cases(cases);
  add_case(cases, "pool/mean-first-last", &Layer::pools);
  add_case(cases, "layer/qwen3.5-delta", &Layer::qwen35_delta);
  add_case(cases, "layer/qwen3.5-attention", &Layer::qwen35_attention);
  add_case(cases, "layer/qwen3.5-experts", &Layer::qwen35_experts);
  add_case(cases, "layer/gemma4", &Layer::gemma4, window);
  add_case(cases, "layer/gemma4-experts", &Layer::gemma4_experts);
  add_case(cases, "layer/gpt-oss", &Layer::gpt_oss, window);
  add_case(cases, "layer/bert", &Layer::bert);
}

}  // namespace engine::conformance
