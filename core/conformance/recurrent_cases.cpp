// The ops with slot caches, over the ways in which slots are used.
#include <cmath>

#include "core/base/format.hpp"
#include "core/conformance/pager.hpp"
#include "core/conformance/trial.hpp"

namespace engine::conformance {
namespace {

namespace op = kit::op;
using kit::ValueId;
using Build = std::function<void(TestModel&)>;

struct Stage {
  Trial& trial;
  Pager& pager;

  kit::Step step(const std::vector<Pager::Run>& runs) const {
    kit::Step step = pager.step(runs);
    trial.fill_inputs(step);
    return step;
  }

  void run(const std::vector<Pager::Run>& runs) const { trial.run(step(runs)); }

  // For a step that changes what it reads, and so cannot be repeated.
  void run_once(const kit::Step& step, bool compared = true) const {
    trial.submit(step, compared);
    trial.wait();
  }
};

void converse(const Stage& stage) {
  for (const std::vector<Pager::Run>& runs : conversation()) stage.run(runs);
}

void work_in_place(const Stage& stage) {
  stage.pager.use_slots(true);
  for (const std::vector<Pager::Run>& runs : conversation()) stage.run_once(stage.step(runs));
}

void prefill_long(const Stage& stage) {
  stage.run({{0, 300}});
  stage.run({{1, 64}, {0, 65}});
  stage.run({{0, 1}, {1, 1}});
}

void decode_many(const Stage& stage) {
  std::vector<Pager::Run> runs(16);
  for (const uint32_t longest : {7, 1, 1}) {
    for (uint32_t i = 0; i < runs.size(); ++i) runs[i] = {static_cast<int>(i), 1 + i % longest};
    stage.run(runs);
  }
}

// Three sequences go on from one checkpoint, which a fourth later finds unchanged, by way of two copies.
void share_and_copy(const Stage& stage) {
  stage.run({{0, 9}});
  for (const int sequence : {1, 2, 3}) stage.pager.fork(0, sequence);
  stage.run({{1, 1}, {0, 2}, {2, 9}});
  kit::Step step = stage.step({{3, 2}, {1, 1}});
  step.copies = {{kit::none, step.sequences[0].source_slot, 0}, {kit::none, 0, 1}};
  step.sequences[0].source_slot = 1;
  stage.run_once(step);
  stage.run({{3, 1}, {2, 1}, {1, 1}});
}

// A sequence with no source starts from zeros, whatever its destination holds.
void reuse_spoilt_slots(const Stage& stage) {
  stage.pager.use_slots(true);
  for (const uint32_t tokens : {1, 2, 33}) {
    kit::Step spoiling = stage.step({{0, 5}});
    for (kit::Bytes& input : spoiling.inputs)
      input = kit::to_bytes(std::vector<float>(input.size() / sizeof(float), NAN));
    stage.run_once(spoiling, false);
    stage.pager.rewind(0);
    stage.run({{0, tokens}});
    stage.run_once(stage.step({{0, 1}}));
  }
}

void add_case(Cases& cases, const std::string& name, const Build& build, void (*script)(const Stage&) = converse) {
  cases.push_back({name, [=](Session& session) {
                     TestModel model(session.generator);
                     build(model);
                     Trial trial(session, model);
                     Pager pager(session.generator, trial.limits().page_size, {});
                     pager.use_slots(false);
                     trial.reserve_state(pager.state());
                     script({trial, pager});
                     trial.finish();
                   }});
}

void add_slot_cases(Cases& cases, const std::string& op_name, const Build& build) {
  add_case(cases, op_name + "/slots/in-place", build, work_in_place);
  add_case(cases, op_name + "/slots/many-sequences", build, decode_many);
  add_case(cases, op_name + "/slots/shared-and-copied", build, share_and_copy);
  add_case(cases, op_name + "/slots/spoilt", build, reuse_spoilt_slots);
  add_case(cases, op_name + "/long-prefill", build, prefill_long);
}

Build convolution(uint32_t channels, uint32_t taps, kit::Function function, bool biased = false) {
  return
      [=](TestModel& model) { model.program.output(model.convolution(model.rows(channels), taps, function, biased)); };
}

Build delta(op::GatedDelta rule, uint32_t value_size, bool exact = false) {
  rule.scale = 1 / std::sqrt(static_cast<float>(rule.key_size));
  return [=](TestModel& model) {
    model.exact = exact;
    const ValueId x = model.rows(2 * rule.key_heads * rule.key_size + rule.heads * value_size);
    model.program.output(model.delta(rule, x, model.rows(2 * rule.heads)));
  };
}

}  // namespace

void add_recurrent_cases(Cases& cases) {
  add_case(cases, "causal_conv/4-taps-silu", convolution(640, 4, kit::Function::silu));
  add_case(cases, "causal_conv/2-taps", convolution(37, 2, kit::Function::identity));
  add_case(cases, "causal_conv/3-taps-bias", convolution(100, 3, kit::Function::identity, true));
  add_slot_cases(cases, "causal_conv", convolution(264, 4, kit::Function::silu));

  add_case(cases, "gated_delta/4:2x128", delta({4, 2, 128}, 128));
  add_case(cases, "gated_delta/6:2x64-tiled", delta({6, 2, 64, true}, 32));
  add_case(cases, "gated_delta/4:4x8", delta({4, 4, 8}, 12));
  add_case(cases, "gated_delta/exact", delta({4, 1, 32}, 64, true));
  add_slot_cases(cases, "gated_delta", delta({2, 1, 128}, 128));
}

}  // namespace engine::conformance
