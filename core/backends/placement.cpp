#include "core/backends/placement.hpp"

#include <algorithm>
#include <set>

#include "core/backends/split_executor.hpp"
#include "core/base/error.hpp"
#include "core/base/log.hpp"

namespace engine::backends {
namespace {

void add(kit::Plan& sum, const kit::Plan& plan) {
  sum.weight_bytes += plan.weight_bytes;
  sum.scratch_bytes += plan.scratch_bytes;
  sum.driver_bytes += plan.driver_bytes;
  sum.slot_bytes += plan.slot_bytes;
  for (size_t pool = 0; pool < plan.page_bytes.size(); ++pool) sum.page_bytes.at(pool) += plan.page_bytes[pool];
}

// A cache lives on one device, so the nodes that share one move together.
void keep_caches_whole(const kit::Model& model, std::vector<std::vector<kit::Verdict>>& verdicts) {
  const auto each_cache_user = [&](const auto& visit) {
    for (size_t program = 0; program < verdicts.size(); ++program) {
      for (size_t node = 0; node < verdicts[program].size(); ++node) {
        const uint32_t cache = model.programs[program].nodes[node].cache;
        if (cache != kit::none) visit(cache, verdicts[program][node]);
      }
    }
  };
  std::set<uint32_t> moved;
  each_cache_user([&](uint32_t cache, const kit::Verdict& verdict) {
    if (verdict.support == kit::Support::no) moved.insert(cache);
  });
  each_cache_user([&](uint32_t cache, kit::Verdict& verdict) {
    if (verdict.support != kit::Support::no && moved.contains(cache)) {
      verdict = {kit::Support::no, "it shares its cache with a node that was declined"};
    }
  });
}

}  // namespace

std::vector<std::vector<kit::Verdict>> PlacingBackend::ask_chosen(const kit::Model& model) {
  std::vector<std::vector<kit::Verdict>> verdicts;
  for (const kit::Program& program : model.programs) {
    std::vector<kit::Verdict>& answers = verdicts.emplace_back();
    for (const kit::Node& node : program.nodes) {
      const kit::Verdict& verdict = answers.emplace_back(chosen_.plugin_backend().supports(model, program, node));
      if (!strict_ || verdict.support == kit::Support::native) continue;
      if (verdict.support == kit::Support::reference) {
        fail("{} has only the slow reference for {}, which --strict forbids", chosen_.id(), kit::name_of(node.op));
      }
      fail("{} declines {} ({}), and --strict forbids moving it to the CPU", chosen_.id(), kit::name_of(node.op),
           verdict.why_not);
    }
  }
  keep_caches_whole(model, verdicts);
  return verdicts;
}

void PlacingBackend::move(const kit::Model& model, const kit::Program& program, const kit::Node& node,
                          const std::string& why, std::vector<Move>& moves) {
  const std::string op = kit::name_of(node.op);
  OpenDevice* fallback = nullptr;
  try {
    fallback = fallback_();
  } catch (const Error& error) {
    throw Error(error.fault(),
                format("{} declines {} ({}), and the CPU cannot take it: {}", chosen_.id(), op, why, error.what()));
  }
  if (fallback == nullptr) bad_input("{} cannot run this model's {}: {}", chosen_.id(), op, why);
  const kit::Verdict verdict = fallback->plugin_backend().supports(model, program, node);
  if (verdict.support == kit::Support::no) {
    bad_input("neither {} ({}) nor {} ({}) can run this model's {}", chosen_.id(), why, fallback->id(), verdict.why_not,
              op);
  }
  const auto alike =
      std::find_if(moves.begin(), moves.end(), [&](const Move& other) { return other.op == op && other.why == why; });
  if (alike == moves.end()) {
    moves.push_back({op, 1, fallback->id(), why});
  } else {
    ++alike->nodes;
  }
}

PlacingBackend::Placement PlacingBackend::place(const kit::Model& model) {
  const std::vector<std::vector<kit::Verdict>> verdicts = ask_chosen(model);
  Placement placement;
  std::set<std::string> reference_ops;
  for (size_t index = 0; index < model.programs.size(); ++index) {
    const kit::Program& program = model.programs[index];
    std::vector<size_t>& sides = placement.assignment.emplace_back();
    for (const kit::Node& node : program.nodes) {
      const kit::Verdict& verdict = verdicts[index][sides.size()];
      sides.push_back(verdict.support == kit::Support::no ? fallback_side : chosen_side);
      if (verdict.support == kit::Support::no) move(model, program, node, verdict.why_not, placement.moves);
      if (verdict.support == kit::Support::reference) reference_ops.insert(kit::name_of(node.op));
    }
  }
  placement.reference_ops.assign(reference_ops.begin(), reference_ops.end());
  return placement;
}

kit::Verdict PlacingBackend::supports(const kit::Model& model, const kit::Program& program, const kit::Node& node) {
  kit::Verdict verdict = chosen_.plugin_backend().supports(model, program, node);
  if (strict_ && verdict.support == kit::Support::reference) return {kit::Support::no, "it has only the reference"};
  if (strict_ || verdict.support != kit::Support::no) return verdict;
  OpenDevice* fallback = fallback_();
  return fallback != nullptr ? fallback->plugin_backend().supports(model, program, node) : verdict;
}

kit::Plan PlacingBackend::plan(const kit::Model& model, const kit::Limits& limits) {
  const Placement placement = place(model);
  if (placement.moves.empty()) return chosen_.plugin_backend().plan(model, limits);

  const auto [own, moved] = partition(model, placement.assignment).parts;
  kit::Plan sum{.page_bytes = std::vector<uint64_t>(model.pool_count)};
  if (!own.model.programs.empty()) add(sum, chosen_.plugin_backend().plan(own.model, limits));
  const bool shares_memory = chosen_.device().kind != kit::DeviceKind::discrete_gpu;
  if (shares_memory) add(sum, fallback_()->plugin_backend().plan(moved.model, limits));
  return sum;
}

std::unique_ptr<kit::Executor> PlacingBackend::load(const kit::Model& model, const kit::Limits& limits,
                                                    kit::Weights& weights) {
  const Placement placement = place(model);
  if (!placement.reference_ops.empty()) {
    log::info("{} runs these ops through their slow references: {}", chosen_.id(), join(placement.reference_ops));
  }
  if (placement.moves.empty()) return chosen_.plugin_backend().load(model, limits, weights);

  for (const Move& move : placement.moves) {
    log::warning("moving {} {} node{} from {} to {}: {}", move.nodes, move.op, move.nodes == 1 ? "" : "s", chosen_.id(),
                 move.destination, move.why);
  }
  return load_split(model, partition(model, placement.assignment),
                    {&chosen_.plugin_backend(), &fallback_()->plugin_backend()}, limits, weights);
}

}  // namespace engine::backends
