#include "core/backends/placement.hpp"

#include <algorithm>
#include <utility>

#include "core/backends/split_executor.hpp"
#include "core/base/error.hpp"
#include "core/base/log.hpp"

namespace engine::backends {
namespace {

constexpr size_t cpu_side = DeviceSet::cpu_side;

template <typename Visit>
void for_each_node(const kit::Model& model, const Visit& visit) {
  for (size_t program = 0; program < model.programs.size(); ++program) {
    const std::vector<kit::Node>& nodes = model.programs[program].nodes;
    for (size_t index = 0; index < nodes.size(); ++index) visit(program, index, nodes[index]);
  }
}

[[noreturn]] void refuse_reference(const OpenDevice& device, const std::string& op) {
  fail("{} has only the slow reference for {}, which --strict forbids", device.id(), op);
}

}  // namespace

const kit::Verdict& Placer::verdict(size_t side, size_t program, size_t node) {
  if (!verdicts_.contains(side)) {
    kit::Backend& backend = devices_[side].plugin_backend();
    std::vector<std::vector<kit::Verdict>> answers(model_.programs.size());
    for_each_node(model_, [&](size_t number, size_t, const kit::Node& asked) {
      answers[number].push_back(backend.supports(model_, model_.programs[number], asked));
    });
    verdicts_[side] = std::move(answers);
  }
  return verdicts_[side][program][node];
}

size_t Placer::side_of(const Layers::Place& place, const Split& split, const std::vector<size_t>& layer_sides) const {
  const bool is_spared = place.role == Layers::Role::experts
                             ? split.cpu_experts > 0 && place.layer <= layers_.with_experts[split.cpu_experts - 1]
                             : place.role == Layers::Role::table && split.cpu_tables;
  return is_spared ? cpu_side : layer_sides[place.layer];
}

void Placer::move_to_cpu(size_t side, size_t program, size_t node, const std::string& why, std::vector<Move>& moves) {
  const std::string op = kit::name_of(model_.programs[program].nodes[node].op);
  const std::string& origin = devices_[side].id();
  if (devices_.request().strict)
    fail("{} declines {} ({}), and --strict forbids moving it to the CPU", origin, op, why);
  try {
    devices_[cpu_side];
  } catch (const Error& error) {
    throw Error(error.fault(),
                format("{} declines {} ({}), and the CPU cannot take it: {}", origin, op, why, error.what()));
  }
  const std::string& destination = devices_[cpu_side].id();
  if (const kit::Verdict& answer = verdict(cpu_side, program, node); answer.support == kit::Support::no) {
    bad_input("neither {} ({}) nor {} ({}) can run this model's {}", origin, why, destination, answer.why_not, op);
  }
  const auto alike = std::ranges::find_if(
      moves, [&](const Move& other) { return other.op == op && other.origin == origin && other.why == why; });
  if (alike == moves.end()) {
    moves.push_back({op, 1, origin, destination, why});
  } else {
    ++alike->nodes;
  }
}

Placement Placer::place(const Split& split) {
  Placement placement{.whole = &model_, .shares = std::vector<Placement::Share>(devices_.sides())};
  std::vector<size_t> layer_sides(layers_.count, cpu_side);
  auto unfilled = layer_sides.rbegin();
  for (size_t gpu = 0; gpu < split.gpu_layers.size(); ++gpu)
    unfilled = std::fill_n(unfilled, split.gpu_layers[gpu], gpu + 1);
  for (const size_t side : layer_sides) ++placement.shares[side].layers;
  for (const uint32_t layer : layers_.with_experts) {
    ++placement.shares[side_of({layer, Layers::Role::experts}, split, layer_sides)].expert_layers;
  }

  // A cache lives on one device, that of its first node, so the nodes that share one stay or move together.
  Assignment assignment(model_.programs.size());
  std::map<uint32_t, size_t> cache_sides;
  std::set<uint32_t> declined_caches;
  for_each_node(model_, [&](size_t program, size_t index, const kit::Node& node) {
    size_t& side = assignment[program].emplace_back(side_of(layers_.places[program][index], split, layer_sides));
    if (node.cache == kit::none) return;
    side = cache_sides.try_emplace(node.cache, side).first->second;
    if (side != cpu_side && verdict(side, program, index).support == kit::Support::no)
      declined_caches.insert(node.cache);
  });

  for_each_node(model_, [&](size_t program, size_t index, const kit::Node& node) {
    size_t& side = assignment[program][index];
    if (side == cpu_side) return;
    const kit::Verdict& answer = verdict(side, program, index);
    if (answer.support == kit::Support::no || declined_caches.contains(node.cache)) {
      const bool declines = answer.support == kit::Support::no;
      move_to_cpu(std::exchange(side, cpu_side), program, index,
                  declines ? answer.why_not : "it shares its cache with a node that was declined", placement.moves);
    } else if (answer.support == kit::Support::reference) {
      if (devices_.request().strict) refuse_reference(devices_[side], kit::name_of(node.op));
      placement.shares[side].reference_ops.insert(kit::name_of(node.op));
    }
  });
  placement.partition = partition(model_, assignment, devices_.sides());
  return placement;
}

void Placer::check_cpu_part(Placement& placement) {
  if (!placement.uses(cpu_side)) return;
  OpenDevice& cpu = devices_[cpu_side];
  const kit::Model& part = placement.partition.parts[cpu_side].model;
  for_each_node(part, [&](size_t program, size_t, const kit::Node& node) {
    const kit::Verdict answer = cpu.plugin_backend().supports(part, part.programs[program], node);
    if (answer.support == kit::Support::native) return;
    const std::string op = kit::name_of(node.op);
    if (answer.support == kit::Support::no)
      bad_input("{} cannot run this model's {}: {}", cpu.id(), op, answer.why_not);
    if (devices_.request().strict) refuse_reference(cpu, op);
    placement.shares[cpu_side].reference_ops.insert(op);
  });
}

const kit::Model& Placement::model_on(size_t side) const {
  for (size_t other = 0; other < shares.size(); ++other) {
    if (other != side && uses(other)) return partition.parts[side].model;
  }
  return *whole;
}

std::unique_ptr<kit::Executor> load_placed(const Placement& placement, const std::vector<OpenDevice*>& devices,
                                           const kit::Limits& limits, kit::Weights& weights) {
  const kit::Model& model = *placement.whole;
  for (const Move& move : placement.moves) {
    log::warning("moving {} {} node{} from {} to {}: {}", move.nodes, move.op, move.nodes == 1 ? "" : "s", move.origin,
                 move.destination, move.why);
  }
  std::vector<kit::Backend*> backends(placement.shares.size());
  for (size_t side = 0; side < backends.size(); ++side) {
    if (!placement.uses(side)) continue;
    if (const std::set<std::string>& ops = placement.shares[side].reference_ops; !ops.empty()) {
      log::info("{} runs these ops through their slow references: {}", devices[side]->id(), join(ops));
    }
    backends[side] = &devices[side]->plugin_backend();
    if (&placement.model_on(side) == &model) return backends[side]->load(model, limits, weights);
  }
  return load_split(model, placement.partition, backends, limits, weights);
}

}  // namespace engine::backends
