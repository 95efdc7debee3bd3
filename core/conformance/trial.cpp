#include "core/conformance/trial.hpp"

#include <algorithm>
#include <cstring>
#include <engine/kit/attributes.hpp>

#include "core/base/format.hpp"

namespace engine::conformance {
namespace {

// Fills the guards round an output, and the output itself: as a float it is a NaN, so what is not written shows.
constexpr std::byte filler{0xFF};
constexpr size_t guard_bytes = 1024;

void require_support(Session& session, const kit::Model& model) {
  for (const kit::Program& program : model.programs) {
    for (const kit::Node& node : program.nodes) {
      const kit::Verdict verdict = session.target.backend.supports(model, program, node);
      if (verdict.support == kit::Support::no) {
        throw Stop{session.strict ? Status::failed : Status::declined,
                   format("{} is declined: {}", kit::describe(model, program, node), verdict.why_not)};
      }
      if (session.strict && verdict.support != kit::Support::native) {
        fail_case(format("{} runs only through the reference", kit::describe(model, program, node)));
      }
    }
  }
}

bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return kit::to_bytes(a) == kit::to_bytes(b);
}

}  // namespace

void fail_case(std::string message) { throw Stop{Status::failed, std::move(message)}; }

kit::Limits limits_for(const kit::Device& device, uint32_t page_size) {
  const uint32_t offered = device.page_sizes == 0 ? ~0U : device.page_sizes;
  while (page_size > offered) page_size /= 2;
  while ((page_size & offered) == 0) page_size *= 2;
  return {{320, 320, 16}, 4096, page_size};
}

Trial::Trial(Session& session, TestModel& model, const kit::Limits& limits)
    : session_(session), model_(model), limits_(limits) {
  require_support(session, model.model);
  const kit::Plan plan = session.target.backend.plan(model.model, limits);
  for (const kit::Cache& cache : model.model.caches) {
    const bool paged = cache.kind == kit::CacheKind::paged;
    if (paged && plan.page_bytes.at(cache.pool) == 0) fail_case("the plan gives a page no bytes");
    if (!paged && plan.slot_bytes == 0) fail_case("the plan gives a slot no bytes");
  }
  executor_ = session.target.backend.load(model.model, limits, model);
  oracle_.emplace(model.model, limits, model);
}

void Trial::reserve_state(const kit::StateSize& size) {
  executor_->reserve_state(size);
  oracle_->reserve_state(size);
}

kit::Step Trial::step_of(uint32_t tokens) {
  kit::Step step;
  if (tokens != 0) step.sequences = {{tokens}};
  fill_inputs(step);
  return step;
}

void Trial::fill_inputs(kit::Step& step) {
  const kit::Program& program = model_.model.programs[step.program];
  step.inputs.clear();
  for (const kit::ValueId id : program.inputs) {
    const kit::Value& value = program.values[id];
    step.inputs.push_back(value.type == kit::Type::f32
                              ? kit::to_bytes(session_.generator.activations(value.rows(step.counts()), value.width()))
                              : kit::Bytes(value.bytes(step.counts())));
  }
}

void Trial::submit(const kit::Step& step, bool compared) {
  // The backend must copy what it needs, so its step is spoilt at once.
  kit::Step lent = step;
  executor_->submit(lent);
  for (kit::Bytes& input : lent.inputs) std::fill(input.begin(), input.end(), filler);
  pending_.push_back({step, compared && !step.sampling ? oracle_->answer(step) : std::vector<Expected>()});
}

std::string Trial::describe_output(const kit::Step& step, size_t output) const {
  const kit::Program& program = model_.model.programs[step.program];
  const auto writes_it = [&](const kit::Node& node) {
    return std::ranges::count(node.outputs, program.outputs[output]) != 0;
  };
  const kit::Node& node = *std::find_if(program.nodes.begin(), program.nodes.end(), writes_it);
  std::vector<std::string> sequences;
  sequences.reserve(step.sequences.size());
  for (const kit::Sequence& sequence : step.sequences) {
    sequences.push_back(sequence.past == 0 ? format("{}", sequence.tokens)
                                           : format("{} after {}", sequence.tokens, sequence.past));
  }
  const std::string text = format("output {}, of {}", output, kit::describe(model_.model, program, node));
  return sequences.empty() ? text : format("{}, with tokens {}", text, join(sequences));
}

Trial::Result Trial::wait() {
  const Pending pending = std::move(pending_.front());
  pending_.pop_front();
  const kit::Step& step = pending.step;
  const kit::Program& program = model_.model.programs[step.program];
  std::vector<kit::Bytes> guarded(program.outputs.size());
  std::vector<kit::Span<std::byte>> buffers;
  for (size_t i = 0; i < guarded.size(); ++i) {
    const bool sampled = step.sampling && step.sampling->output == i;
    const size_t bytes = sampled ? 0 : program.values[program.outputs[i]].bytes(step.counts());
    guarded[i].assign(bytes + 2 * guard_bytes, filler);
    buffers.emplace_back(&guarded[i][guard_bytes], bytes);
  }
  Result result = {{}, executor_->wait(buffers)};
  for (size_t i = 0; i < guarded.size(); ++i) {
    if (std::count(guarded[i].data(), buffers[i].begin(), filler) != guard_bytes ||
        std::count(buffers[i].end(), buffers[i].end() + guard_bytes, filler) != guard_bytes) {
      fail_case(describe_output(step, i) + ": bytes outside the buffer were written");
    }
    std::vector<float>& output = result.outputs.emplace_back(buffers[i].size() / sizeof(float));
    std::copy(buffers[i].begin(), buffers[i].end(), reinterpret_cast<std::byte*>(output.data()));
    make_comparable(program.values[program.outputs[i]], output);
    if (pending.expected.empty()) continue;
    if (const auto fault = pending.expected[i].fault_in(output)) fail_case(describe_output(step, i) + ": " + *fault);
  }
  return result;
}

void Trial::run(const kit::Step& step) {
  submit(step);
  const Result first = wait();
  submit(step, false);
  const Result second = wait();
  for (size_t i = 0; i < first.outputs.size(); ++i) {
    if (!same_bits(first.outputs[i], second.outputs[i])) {
      fail_case(describe_output(step, i) + ": the same step gave other bits the second time");
    }
  }
}

void Trial::finish() {
  executor_.reset();
  oracle_.reset();
  if (!model_.settled()) fail_case("by the end of unload, what was released is not what was acquired");
}

Case stateless_case(std::string name, std::vector<uint32_t> token_counts, std::function<void(TestModel&)> build,
                    std::function<void(Generator&, kit::Step&)> prepare) {
  return {std::move(name), [token_counts = std::move(token_counts), build = std::move(build),
                            prepare = std::move(prepare)](Session& session) {
            TestModel model(session.generator);
            build(model);
            Trial trial(session, model);
            for (const uint32_t tokens : token_counts) {
              kit::Step step = trial.step_of(tokens);
              if (prepare) prepare(session.generator, step);
              trial.run(step);
            }
            trial.finish();
          }};
}

}  // namespace engine::conformance
