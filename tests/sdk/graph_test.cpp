// Fusion, the scratch planner, validation, and the glue as a host of another version sees it.
#include <gtest/gtest.h>

#include <cmath>
#include <engine/kit/builder.hpp>
#include <engine/kit/client.hpp>
#include <engine/kit/reference.hpp>
#include <engine/kit/scratch.hpp>
#include <engine/kit/views.hpp>
#include <functional>

namespace engine::kit {
namespace {

struct Net {
  Model model;
  ProgramBuilder builder{model};
  ValueId x = builder.input({Type::f32, Axis::tokens, {8}});
  ValueId positions = builder.input({Type::i32, Axis::tokens});

  ValueId weight(std::vector<int64_t> dimensions) { return builder.constant({"w", "f32", std::move(dimensions)}); }
  ValueId linear(ValueId input) { return builder.add(op::Linear{}, {input, weight({8, 8})}); }
  ValueId norm(ValueId input) { return builder.add(op::RmsNorm{}, {input, weight({8})}); }
  ValueId sum(ValueId a, ValueId b) { return builder.add(op::Binary{}, {a, b}); }

  ValueId attend(ValueId input) {
    const ValueId normed = norm(input);
    const auto heads = [&] {
      const ValueId each = builder.add(op::RmsNorm{1e-6F, 4}, {linear(normed), weight({4})});
      return builder.add(op::Rope{4}, {each, positions, weight({2})});
    };
    model.pool_count = 1;
    model.caches.push_back({CacheKind::paged, "f16", 0, 2, 4, 4});
    const auto cache = static_cast<uint32_t>(model.caches.size() - 1);
    return builder.add(Node{op::Attention{2, 2, 1, true, 6}, {heads(), heads(), linear(normed)}, {}, cache});
  }

  void layer(bool selects) {
    ValueId attended = attend(x);
    if (selects) {
      attended = builder.add(op::SelectRows{}, {attended});
      x = builder.add(op::SelectRows{}, {x});
    }
    x = sum(x, linear(attended));
    const ValueId normed = norm(x);
    x = sum(linear(builder.add(op::Glu{}, {linear(normed), linear(normed)})), x);
  }

  std::string fused(const std::vector<ValueId>& outputs, const Patterns& patterns = {}) {
    for (const ValueId id : outputs) builder.output(id);
    std::string text;
    for (const Task& task : fuse(model.programs[0], patterns)) {
      if (const auto* node = std::get_if<Node>(&task.work)) text += name_of(node->op);
      if (const auto* block = std::get_if<AttentionBlock>(&task.work)) {
        text += std::string(block->key.norm ? "norm-" : "") + (block->query.rotation ? "rope-" : "") + "attention";
        if (block->value_norm) text += "-value-norm";
      }
      if (const auto* projection = std::get_if<Projection>(&task.work)) {
        text +=
            std::string(projection->norm ? "norm-" : "") + std::to_string(projection->products.size()) +
            std::array{"-store", "-activate", "-gate", "-add", "-multiply"}[static_cast<size_t>(projection->finish)];
      }
      if (const auto* block = std::get_if<NormBlock>(&task.work)) {
        text += std::string("norm") + (block->gate != none ? "-gate" : "") + (block->residual != none ? "-add" : "") +
                (block->scale != 1 ? "-scale" : "");
      }
      if (const auto* block = std::get_if<ExpertBlock>(&task.work)) {
        text += std::string(block->norm ? "norm-" : "") + (block->routing ? "route-" : "") + "experts" +
                (block->residual != none ? "-add" : "");
      }
      text += " ";
    }
    return text;
  }
};

TEST(Fusion, MakesFiveTasksOfALayerAndStepsRoundSelectRows) {
  Net net;
  net.layer(false);
  net.layer(true);
  EXPECT_EQ(net.fused({net.x}),
            "norm-3-store norm-rope-attention 1-add norm-2-gate 1-add "
            "norm-3-store norm-rope-attention select_rows select_rows 1-add norm-2-gate 1-add ");
}

TEST(Fusion, TakesLayerNormAndAPlainActivation) {
  Net net;
  const ValueId up = net.linear(net.builder.add(op::LayerNorm{}, {net.x}));
  const ValueId down = net.linear(net.builder.add(op::Unary{Function::gelu}, {up}));
  EXPECT_EQ(net.fused({net.builder.add(op::Unary{Function::tanh, 2}, {down})}), "norm-1-activate 1-store unary ");
}

TEST(Fusion, RepeatsANormThatOnlyLinearsRead) {
  Net wide;
  const ValueId input = wide.norm(wide.x);
  EXPECT_EQ(wide.fused({wide.linear(input), wide.linear(input), wide.linear(input), wide.linear(input)}),
            "norm-3-store norm-1-store ");
}

TEST(Fusion, GroupsExpertsOnlyForABackendThatAsks) {
  const auto layer = [](const Patterns& patterns, bool shows_ids) {
    Net net;
    const ValueId normed = net.norm(net.x);
    net.builder.add(op::MoeRoute{2}, {net.linear(normed)});
    const std::vector<ValueId> routes = net.builder.last_outputs();
    const ValueId stack = net.weight({8, 8, 8});
    const ValueId mixed = net.builder.add(op::MoeFfn{}, {normed, routes[0], routes[1], stack, stack, stack});
    if (shows_ids) net.builder.output(routes[0]);
    return net.fused({net.sum(net.x, mixed)}, patterns);
  };
  EXPECT_EQ(layer({}, false), "rms_norm 1-store moe_route moe_ffn binary ");
  EXPECT_EQ(layer({false, true}, false), "norm-1-store norm-route-experts-add ");
  EXPECT_EQ(layer({false, true}, true), "norm-1-store moe_route norm-experts-add ");
}

TEST(Fusion, GroupsNormsAndFactorsOnlyForABackendThatAsks) {
  const auto layer = [](const Patterns& patterns) {
    Net net;
    const ValueId attended = net.builder.add(op::Attention{}, {net.x, net.x, net.norm(net.x)});
    const ValueId gated = net.builder.add(op::Glu{}, {net.linear(net.x), net.norm(attended)});
    const ValueId part = net.builder.add(op::Slice{8}, {net.builder.add(op::Concat{}, {net.x, net.x})}, {8});
    const ValueId sum = net.sum(net.x, net.norm(net.builder.add(op::Glu{}, {net.linear(gated), part})));
    return net.fused({net.builder.add(op::Unary{Function::identity, 1, 2}, {sum})}, patterns);
  };
  EXPECT_EQ(layer({}), "rms_norm attention 1-store rms_norm glu concat slice 1-store glu rms_norm binary unary ");
  EXPECT_EQ(layer({true, false, true, true}),
            "attention-value-norm 1-store norm-gate concat 1-multiply norm-add-scale ");
}

TEST(Fusion, NamesTasksAndCountsOnlyTheWeightsThatTheyRead) {
  Net net;
  const ValueId normed = net.norm(net.builder.add(op::Embed{}, {net.weight({100, 8}), net.positions}));
  net.builder.add(op::MoeRoute{2}, {net.linear(normed)});
  const std::vector<ValueId> routes = net.builder.last_outputs();
  const auto stack = [&] { return net.builder.constant({"experts", "f16", {8, 8, 8}}); };
  net.builder.output(net.builder.add(op::MoeFfn{}, {normed, routes[0], routes[1], stack(), stack(), stack()}));
  const Program& program = net.model.programs[0];
  const auto costs = [&](const Patterns& patterns, size_t rows) {
    std::string text;
    for (const Task& task : fuse(program, patterns)) {
      text += describe(net.model, program, task) + " " + std::to_string(weight_bytes(net.model, program, task, rows)) +
              ", ";
    }
    return text;
  };
  EXPECT_EQ(costs({}, 1), "embed f32 32, rms_norm 32, linear f32 8x8 256, moe_route 0, moe_ffn f16 768, ");
  EXPECT_EQ(costs({false, true}, 5),
            "embed f32 160, rms_norm+linear f32 8x8 288, rms_norm+moe_route+moe_ffn f16 3104, ");
}

TEST(Fusion, KeepsAValueThatSomethingElseReads) {
  Net shown;
  const ValueId normed = shown.norm(shown.x);
  const ValueId product = shown.linear(normed);
  EXPECT_EQ(shown.fused({normed, shown.sum(product, product)}), "rms_norm 1-store binary ");

  Net biased;
  EXPECT_EQ(biased.fused({biased.sum(biased.linear(biased.x), biased.weight({8}))}), "1-store binary ");
}

TEST(Scratch, NeverOverwritesALiveValueAndDoesNotGrowWithDepth) {
  std::vector<size_t> sizes;
  for (const int layers : {3, 12}) {
    Net net;
    for (int i = 0; i < layers; ++i) net.layer(false);
    net.builder.output(net.x);
    const Program& program = net.model.programs[0];
    const std::vector<Task> tasks = fuse(program);
    const Counts most = {5, 1, 1};
    const ScratchLayout layout = plan_scratch(program, tasks, most, 64);
    std::vector<ValueId> owners(layout.bytes, none);
    const auto bytes_of = [&](ValueId id) {
      EXPECT_EQ(layout.offsets[id] % 64, 0U);
      return Span<ValueId>(&owners.at(layout.offsets[id]), program.values[id].bytes(most));
    };
    const auto write = [&](const std::vector<ValueId>& ids) {
      for (const ValueId id : ids) std::fill(bytes_of(id).begin(), bytes_of(id).end(), id);
    };
    const auto expect_intact = [&](const std::vector<ValueId>& ids) {
      for (const ValueId id : ids) {
        if (program.values[id].constant != none) continue;
        for (const ValueId owner : bytes_of(id)) ASSERT_EQ(owner, id);
      }
    };
    write(program.inputs);
    for (const Task& task : tasks) {
      write(task.writes);
      expect_intact(task.reads);
    }
    expect_intact(program.inputs);
    sizes.push_back(layout.bytes);
  }
  EXPECT_EQ(sizes[0], sizes[1]);
}

void expect_error(const std::string& text, const std::function<void()>& call) {
  try {
    call();
    ADD_FAILURE() << "no error about " << text;
  } catch (const Error& error) {
    const std::string said = error.problem().reason + ": " + error.what() + " " + error.problem().remedy;
    EXPECT_NE(said.find(text), std::string::npos) << said;
  }
}

Model attention_model() {
  Net net;
  net.builder.output(net.attend(net.x));
  return net.model;
}

TEST(Validation, NamesWhatIsWrongWithAModel) {
  const auto expect = [](const char* text, void (*spoil)(Model&)) {
    Model model = attention_model();
    spoil(model);
    expect_error(text, [&] { validate(model); });
  };
  validate(attention_model());
  expect("read before", [](Model& m) { std::swap(m.programs[0].nodes[0], m.programs[0].nodes[1]); });
  expect("defined twice", [](Model& m) { m.programs[0].nodes[0].outputs = {0}; });
  expect("index is 999", [](Model& m) { m.programs[0].nodes[0].inputs[0] = 999; });
  expect("gives [tokens, 8], not [tokens, 9]", [](Model& m) { m.programs[0].values.back().dimensions = {9}; });
  expect("key size is 5", [](Model& m) { m.caches[0].key_size = 5; });
  expect("pool is 1", [](Model& m) { m.caches[0].pool = 1; });
  expect("blocks", [](Model& m) { m.constants[0].encoding = "q4_0"; });
  expect("2^38", [](Model& m) { m.constants[0].dimensions = {1L << 32, 1L << 32}; });
  expect("linear([tokens, 8], f32 [8]): input 1", [](Model& m) { m.programs[0].nodes[0].op = op::Linear{}; });
}

TEST(Validation, NamesWhatIsWrongWithAStep) {
  const Model model = attention_model();
  const Step good = {.sequences = {{1, 9, {{none, 1, 2}}}, {1, 4, {{1, 3}}}}, .inputs = {Bytes(64), Bytes(8)}};
  const auto check = [&](const Step& step) { validate(step, model, {{4, 2, 2}, 16, 4}, {{4}}); };
  const auto expect = [&](const char* text, void (*spoil)(Step&)) {
    Step step = good;
    spoil(step);
    expect_error(text, [&] { check(step); });
  };
  check(good);
  expect("lacks a page", [](Step& s) { s.sequences[0].past = 8; });
  expect("does not cover", [](Step& s) { s.sequences[0].past = 12; });
  expect("length is 4294967296", [](Step& s) { s.sequences[0].past = UINT32_MAX; });
  expect("appears twice", [](Step& s) { s.sequences[1].page_tables[0][1] = 2; });
  expect("appears twice", [](Step& s) { s.sequences[1].page_tables[0][0] = 2; });
  expect("[wanted, vocabulary]", [](Step& s) { s.sampling.emplace(); });
}

// A convolution, a delta rule of two heads of 2 x 2, a router and experts.
Model hybrid_model() {
  Net net;
  net.model.caches = {{CacheKind::slot, "f32", 0, 1, 3, 8}, {CacheKind::slot, "f32", 0, 2, 2, 2}};
  const ValueId mixed = net.builder.add(Node{op::CausalConv{}, {net.x, net.weight({8, 4})}, {}, 0});
  const ValueId gates = net.builder.add(op::Slice{}, {net.x}, {4});
  const ValueId read =
      net.builder.add(Node{op::GatedDelta{2, 1, 2}, {mixed, gates, net.weight({2}), net.weight({2})}, {}, 1});
  net.builder.add(op::MoeRoute{2}, {read});
  const std::vector<ValueId> routes = net.builder.last_outputs();
  const ValueId stack = net.weight({4, 6, 8});
  net.builder.output(net.builder.add(op::MoeFfn{}, {net.x, routes[0], routes[1], stack, stack, net.weight({4, 8, 6})}));
  return net.model;
}

TEST(Validation, NamesWhatIsWrongWithExpertsOrSlots) {
  const auto expect = [](const char* text, void (*spoil)(Model&, std::vector<Node>&)) {
    Model model = hybrid_model();
    spoil(model, model.programs[0].nodes);
    expect_error(text, [&] { validate(model); });
  };
  expect("must be a slot cache", [](Model&, std::vector<Node>& nodes) { nodes[0].cache = none; });
  expect("number of rows is 2, but must be 3", [](Model& m, std::vector<Node>&) { m.caches[0].key_size = 2; });
  expect("a value for each head", [](Model&, std::vector<Node>& nodes) { nodes[2].op = op::GatedDelta{2, 2, 2}; });
  expect("top_k is 5", [](Model&, std::vector<Node>& nodes) { nodes[3].op = op::MoeRoute{5}; });
  expect("number of outputs is 1", [](Model&, std::vector<Node>& nodes) { nodes[3].outputs.pop_back(); });
  expect("input 5 must be [4, 6, 6]",
         [](Model&, std::vector<Node>& nodes) { nodes[4].inputs[5] = nodes[4].inputs[4]; });
}

TEST(Validation, SequencesMayShareOnlyASlotThatNoneWrites) {
  const auto check = [](Sequence first, Sequence second) {
    validate({.sequences = {std::move(first), std::move(second)}, .inputs = {Bytes(64), Bytes(8)}}, hybrid_model(),
             {{4, 2, 2}, 16, 4}, {{}, 3});
  };
  check({1, 5, {}, 0, 1}, {1, 5, {}, 0, 2});
  check({1, 5, {}, 1, 1}, {1, 0, {}, none, 2});
  expect_error("used by another", [&] { check({1, 5, {}, 0, 1}, {1, 5, {}, 2, 1}); });
  expect_error("used by another", [&] { check({1, 5, {}, 0, 0}, {1, 5, {}, 0, 2}); });
}

TEST(Routing, TiesGoToTheLowestIdAndNanComesLast) {
  std::vector<float> logits = {NAN, 1, 3, 1, 3, 1};
  std::array<int32_t, 4> ids = {};
  std::array<float, 4> weights = {};
  const Value shape;
  const Node node = {op::MoeRoute{4}, {}, {}};
  run_reference(
      {node, {}, {{&shape, 1, 6, logits.data()}}, {&shape, 1, 4, ids.data()}, {&shape, 1, 4, weights.data()}});
  EXPECT_EQ(ids, (std::array{2, 4, 1, 3}));
  EXPECT_FLOAT_EQ(weights[1], 0.5F / (1 + std::exp(-2.0F)));
}

Plugin describe_plugin() {
  Plugin plugin = {"2.5", {{"broken", "Fails after the first device"}}};
  plugin.list_devices = [](const Host&, const Options& options, Findings& findings) {
    findings.devices.push_back(
        {.name = "First", .hidden = true, .capabilities = {{"a", "b"}}, .problem = {{"old", "m"}}});
    if (!options.empty()) throw Error("own_reason", std::string(2000, 'x'), "Mend it.", 7);
  };
  plugin.open = [](const Host&, const Options&, uint32_t device) -> std::unique_ptr<Backend> {
    if (device != 0) throw std::logic_error("a bug");
    return std::make_unique<ReferenceBackend>();
  };
  return plugin;
}

const EnginePlugin& table = *export_plugin(describe_plugin);
const EngineHost host = {sizeof(EngineHost),
                         0,
                         nullptr,
                         "",
                         "",
                         [](void*, int32_t, const char*) {},
                         [](void*, const char*, uint32_t) {},
                         [](void*, const char*, uint64_t, uint64_t) { return 0; }};

TEST(Glue, CarriesFindingsAndErrorsAcross) {
  const Client client(&table);
  Findings findings;
  expect_error("xx... Mend it.", [&] { client.list_devices(host, {{"broken", "1"}}, findings); });
  ASSERT_EQ(findings.devices.size(), 1U);
  EXPECT_TRUE(findings.devices[0].hidden);
  EXPECT_EQ(findings.devices[0].capabilities.at(0).value, "b");
  EXPECT_EQ(findings.devices[0].problem->reason, "old");
  expect_error("invalid_option: unknown option 'x' This plugin takes broken",
               [&] { client.open(host, {{"x", ""}}, 0); });
  expect_error("internal: a bug", [&] { client.open(host, {}, 1); });
}

TEST(Glue, ClientNoticesAModelThatChangedInPlace) {
  const auto backend = Client(&table).open(host, {}, 0);
  Model model = attention_model();
  const auto ask = [&] { return backend->supports(model, model.programs[0], model.programs[0].nodes[1]); };
  EXPECT_EQ(ask().support, Support::reference);
  model.constants[1].encoding = "q1_z";
  EXPECT_EQ(ask().why_not, "unknown encoding 'q1_z'");
}

TEST(Glue, NeitherReadsNorWritesBeyondAStructsSize) {
  const uint32_t device = 0;
  EngineContext* context = nullptr;
  ASSERT_EQ(table.open(&host, nullptr, &device, 1, &context, nullptr), ENGINE_OK);
  const Model model = attention_model();
  ModelView view(model);

  // An older host's limits end before the page size, and its error before the message.
  EngineLimits limits = view_of({{4, 2, 2}, 16, 4});
  limits.size = offsetof(EngineLimits, page_size);
  EngineError error = {offsetof(EngineError, message), 0, "", "untouched"};
  EnginePlan plan = {offsetof(EnginePlan, scratch_bytes), 0, 77};
  EXPECT_EQ(table.plan(context, &view.model, &limits, &plan, &error), ENGINE_FAILED);
  EXPECT_STREQ(error.reason, ENGINE_REASON_INVALID_ARGUMENT);
  EXPECT_STREQ(error.message, "untouched");

  // A newer host's nodes are longer.
  struct LongerNode {
    EngineNode node;
    uint64_t later_field;
  };
  std::vector<LongerNode> nodes;
  for (const EngineNode& node : view.parts[0].nodes)
    nodes.emplace_back(LongerNode{node, ~0ULL}).node.size = sizeof(LongerNode);
  view.programs[0].nodes = array_of(nodes);
  limits.size = sizeof limits;
  EXPECT_EQ(table.plan(context, &view.model, &limits, &plan, &error), ENGINE_OK);
  EXPECT_EQ(plan.weight_bytes, 4U * (8 + 3 * 64 + 2 * (4 + 2)));
  EXPECT_EQ(plan.scratch_bytes, 77U);
  EXPECT_EQ(plan.size, offsetof(EnginePlan, scratch_bytes));

  // Asking about one node looks at no other.
  nodes[0].node.size = 0;
  EXPECT_EQ(table.supports(context, &view.model, 0, 1, &error), ENGINE_SUPPORT_REFERENCE);
  EXPECT_EQ(table.supports(context, &view.model, 0, 0, &error), ENGINE_SUPPORT_NO);
  table.close(context);
}

}  // namespace
}  // namespace engine::kit
