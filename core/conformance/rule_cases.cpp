// The ABI's rules on what a plugin must refuse, and how.
#include <engine/kit/client.hpp>
#include <engine/kit/views.hpp>
#include <utility>

#include "core/base/format.hpp"
#include "core/conformance/pager.hpp"
#include "core/conformance/trial.hpp"

namespace engine::conformance {
namespace {

namespace op = kit::op;

constexpr std::string_view any_reason;

void expect_refusal(const std::string& what, std::string_view reason, const std::function<void()>& call) {
  try {
    call();
  } catch (const kit::Error& error) {
    const std::string& given = error.problem().reason;
    if (given == ENGINE_REASON_DEVICE_LOST) throw;
    if (reason == any_reason || given == reason) return;
    fail_case(format("{} was refused as {} and not as {}: {}", what, given, reason, error.what()));
  }
  fail_case(what + " was accepted");
}

void build_linear(TestModel& model) { model.program.output(model.linear(model.rows(512), "f16", 100)); }

void expect_unsupported(Session& session, const std::string& what, const std::function<void(kit::Model&)>& spoil) {
  TestModel model(session.generator);
  build_linear(model);
  spoil(model.model);
  kit::Backend& backend = session.target.backend;
  const kit::Program& program = model.model.programs[0];
  if (backend.supports(model.model, program, program.nodes[0]).support != kit::Support::no) {
    fail_case(what + " is said to be supported");
  }
  expect_refusal("a model with " + what, ENGINE_REASON_UNSUPPORTED,
                 [&] { backend.load(model.model, limits_for(session.target.device), model); });
}

void unknown_op(Session& session) {
  expect_unsupported(session, "an unknown op",
                     [](kit::Model& model) { model.programs[0].nodes[0].op = op::Unknown{"op_of_the_future", ""}; });
}

void unknown_encoding(Session& session) {
  expect_unsupported(session, "an unknown encoding",
                     [](kit::Model& model) { model.constants[0].encoding = "encoding_of_the_future"; });
}

const Origin& origin_of(const Session& session) {
  if (session.target.origin == nullptr) throw Stop{Status::not_offered, "the plugin's table is not at hand"};
  return *session.target.origin;
}

void unknown_option(Session& session) {
  const Origin& origin = origin_of(session);
  kit::Options options = origin.options;
  options["option_of_the_future"] = "1";
  expect_refusal("an unknown option", ENGINE_REASON_INVALID_OPTION,
                 [&] { kit::Client(&origin.table).open(origin.host, options, origin.device); });
}

std::unique_ptr<EngineContext, void (*)(EngineContext*)> open_context(const Origin& origin) {
  std::vector<EngineProperty> options;
  for (const auto& [name, value] : origin.options) {
    options.push_back({sizeof(EngineProperty), name.c_str(), value.c_str()});
  }
  const EngineArray array = kit::array_of(options);
  EngineContext* context = nullptr;
  EngineError error = {sizeof(EngineError)};
  if (origin.table.open(&origin.host, &array, &origin.device, 1, &context, &error) != ENGINE_OK) {
    fail_case(format("a second context does not open: {:.1024}", error.message));
  }
  return {context, origin.table.close};
}

// What a later host may send, which only the C structs can express.
void later_host(Session& session) {
  const Origin& origin = origin_of(session);
  const auto context = open_context(origin);
  TestModel model(session.generator);
  build_linear(model);
  kit::ModelView view(model.model);
  const auto support = [&] {
    EngineError why = {sizeof(EngineError)};
    const int32_t answer = origin.table.supports(context.get(), &view.model, 0, 0, &why);
    if (answer == ENGINE_SUPPORT_NO && why.reason[0] == 0) fail_case("a node was declined without a reason");
    return answer;
  };
  const int32_t usual = support();

  struct LongerValue {
    EngineValue value;
    uint64_t later_field;
  };
  std::vector<LongerValue> values;
  for (const EngineValue& value : view.parts[0].values) {
    values.push_back({value, 0});
    values.back().value.size = sizeof(LongerValue);
  }
  view.programs[0].values = kit::array_of(values);
  if (support() != usual) fail_case("longer structs in an array change the answer of supports");

  const auto expect_declined_with = [&](const char* what, auto& field, auto later) {
    const auto known = std::exchange(field, later);
    if (support() != ENGINE_SUPPORT_NO) fail_case(format("a node with {} is said to be supported", what));
    field = known;
  };
  EngineNode& node = view.parts[0].nodes[0];
  expect_declined_with("an unknown flag", node.flags, 1U << 30U);
  expect_declined_with("an input of an unknown type", values[node.inputs[0]].value.type, 999);
  expect_declined_with("an input with an unknown axis", values[node.inputs[0]].value.axis, 999);
  const std::vector<EngineAttribute> attributes = {
      {sizeof(EngineAttribute), ENGINE_ATTRIBUTE_INTEGER, "attribute_of_the_future", 1}};
  expect_declined_with("an unknown attribute", node.attributes, kit::array_of(attributes));
  const std::vector<uint32_t> inputs = {node.inputs[0], node.inputs[1], ENGINE_NONE, node.inputs[0]};
  node.inputs = inputs.data();
  expect_declined_with("one more input than its op takes", node.input_count, 4U);

  const auto extension = origin.table.extension;
  if (extension != nullptr && (extension(context.get(), "extension.of.the.future", 1) != nullptr ||
                               extension(context.get(), ENGINE_SAMPLING_EXTENSION, 999) != nullptr)) {
    fail_case("an unknown extension, or an unknown version of one, was offered");
  }
}

class LostWeights final : public kit::Weights {
  const std::byte* acquire(const kit::RowRange& /*rows*/, bool /*as_f32*/) override {
    throw kit::Error("weights_lost", "the weights cannot be read");
  }
  void release(const kit::RowRange& /*rows*/, const std::byte* /*data*/) noexcept override {}
};

void failed_load(Session& session) {
  TestModel model(session.generator);
  build_linear(model);
  Trial(session, model).finish();
  LostWeights lost;
  expect_refusal("a model whose weights cannot be read", any_reason,
                 [&] { session.target.backend.load(model.model, limits_for(session.target.device), lost); });
  Trial trial(session, model);
  trial.run(trial.step_of(1));
  trial.finish();
}

struct Spoiler {
  const char* what;
  void (*spoil)(kit::Step&);
};

const std::vector<Spoiler> spoilers = {
    {"an unknown program", [](kit::Step& step) { step.program = 1; }},
    {"no sequences", [](kit::Step& step) { step.sequences.clear(); }},
    {"a missing input", [](kit::Step& step) { step.inputs.pop_back(); }},
    {"a short input", [](kit::Step& step) { step.inputs[0].resize(4); }},
    {"a page beyond the pool", [](kit::Step& step) { step.sequences[0].page_tables[0][0] = 1U << 30U; }},
    {"a missing page", [](kit::Step& step) { step.sequences[0].page_tables[0][0] = kit::none; }},
    {"a copy beyond the pool", [](kit::Step& step) { step.copies = {{0, 0, 1U << 30U}}; }},
    {"a wanted row beyond its tokens", [](kit::Step& step) { step.wanted = {step.counts().tokens}; }},
    {"wanted rows out of order", [](kit::Step& step) { step.wanted = {1, 0}; }}};

// After each refusal the backend must go on as if nothing had been asked.
void bad_calls(Session& session) {
  TestModel model(session.generator);
  const uint32_t cache = model.cache({kit::CacheKind::paged, "f16", 0, 1, 64, 64});
  model.program.output(model.attention({4, 1, 0.125F}, {model.rows(256), model.rows(64), model.rows(64)}, cache));
  Trial trial(session, model);
  kit::Executor& executor = trial.executor();
  Pager pager(session.generator, trial.limits().page_size, {0});
  const auto next_step = [&](int sequence, uint32_t tokens) {
    kit::Step step = pager.step({{sequence, tokens}});
    trial.fill_inputs(step);
    return step;
  };
  const auto expect_invalid = [](const std::string& what, const std::function<void()>& call) {
    expect_refusal(what, ENGINE_REASON_INVALID_ARGUMENT, call);
  };
  expect_invalid("a step before reserve_state", [&] { executor.submit(next_step(1, 1)); });
  trial.reserve_state(pager.state());
  expect_invalid("a wait with no step in flight", [&] { executor.wait({}); });
  expect_invalid("a step with too many tokens",
                 [&] { executor.submit(next_step(2, trial.limits().counts.tokens + 1)); });
  for (const Spoiler& spoiler : spoilers) {
    const kit::Step good = next_step(0, 2);
    kit::Step bad = good;
    spoiler.spoil(bad);
    expect_invalid(format("a step with {}", spoiler.what), [&] { executor.submit(bad); });
    trial.run(good);
  }
  trial.submit(next_step(0, 1));
  trial.submit(next_step(0, 1));
  expect_invalid("a third step in flight", [&] { executor.submit(next_step(3, 1)); });
  expect_invalid("reserve_state with a step in flight", [&] { executor.reserve_state(pager.state()); });
  kit::Bytes room(256 * sizeof(float));
  const std::vector<kit::Span<std::byte>> short_buffer = {{room.data(), room.size() - 4}};
  expect_invalid("a short output buffer", [&] { executor.wait(short_buffer); });
  trial.wait();
  trial.wait();
  trial.finish();
}

}  // namespace

void add_rule_cases(Cases& cases) {
  cases.insert(cases.end(), {{"rules/unknown-op", unknown_op},
                             {"rules/unknown-encoding", unknown_encoding},
                             {"rules/unknown-option", unknown_option},
                             {"rules/later-host", later_host},
                             {"rules/failed-load", failed_load},
                             {"rules/bad-calls", bad_calls}});
}

}  // namespace engine::conformance
