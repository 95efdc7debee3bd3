#include "core/encodings/widening_backend.hpp"

#include <algorithm>
#include <engine/kit/attributes.hpp>

#include "core/base/format.hpp"
#include "core/encodings/recoded_weights.hpp"
#include "core/encodings/widening.hpp"

namespace engine::encodings {
namespace {

uint64_t bytes_in(const kit::Constant& constant, std::string_view encoding) {
  return kit::find_encoding(encoding)->row_bytes(constant.width()) * constant.rows();
}

/// The constants that a node reads and that have a wider encoding.
std::vector<uint32_t> narrow_constants(const kit::Model& model, const kit::Program& program, const kit::Node& node) {
  std::vector<uint32_t> constants;
  for (const kit::ValueId input : node.inputs) {
    const uint32_t constant = input == kit::none ? kit::none : program.values.at(input).constant;
    if (constant == kit::none) continue;
    const std::string& encoding = model.constants.at(constant).encoding;
    if (encoding != "f32" && kit::find_encoding(encoding) != nullptr) constants.push_back(constant);
  }
  return constants;
}

struct Choice {
  std::map<std::string, std::string> encodings;
  uint64_t bytes = 0;
};

/// Every way to widen some of the constants, smallest first. Those of one encoding go together.
std::vector<Choice> choices_for(const kit::Model& model, const std::vector<uint32_t>& constants) {
  std::vector<Choice> choices(1);
  for (const uint32_t index : constants) {
    const kit::Constant& constant = model.constants[index];
    if (!choices.front().encodings.contains(constant.encoding)) {
      const size_t earlier = choices.size();
      for (Choice& choice : choices) choice.encodings[constant.encoding] = constant.encoding;
      for (const kit::Encoding* wider : wider_than(*kit::find_encoding(constant.encoding))) {
        for (size_t i = 0; i < earlier; ++i) {
          choices.push_back(choices[i]);
          choices.back().encodings[constant.encoding] = wider->name;
        }
      }
    }
    for (Choice& choice : choices) choice.bytes += bytes_in(constant, choice.encodings[constant.encoding]);
  }
  choices.erase(choices.begin());  // it changes nothing
  std::ranges::sort(choices, {}, &Choice::bytes);
  return choices;
}

std::vector<Widened> differences(const kit::Model& stored, const kit::Model& widened) {
  std::vector<Widened> all;
  for (size_t i = 0; i < stored.constants.size(); ++i) {
    const kit::Constant& constant = stored.constants[i];
    const std::string& to = widened.constants[i].encoding;
    if (constant.encoding == to) continue;
    auto alike =
        std::ranges::find_if(all, [&](const Widened& one) { return one.from == constant.encoding && one.to == to; });
    if (alike == all.end()) alike = all.insert(alike, {constant.encoding, to});
    ++alike->tensors;
    alike->extra_bytes += bytes_in(constant, to) - bytes_in(constant, constant.encoding);
  }
  return all;
}

}  // namespace

std::string describe(const std::vector<Widened>& all) {
  std::vector<std::string> parts;
  uint64_t extra_bytes = 0;
  for (const Widened& one : all) {
    parts.push_back(format("{} tensor{} from {} to {}", one.tensors, one.tensors == 1 ? "" : "s", one.from, one.to));
    extra_bytes += one.extra_bytes;
  }
  return format("has no kernels for some weights as they are stored. Widening them without loss takes {} more: {}",
                format_bytes(extra_bytes), join(parts));
}

const std::optional<WideningBackend::Remedy>& WideningBackend::remedy_for(const kit::Model& model,
                                                                          const kit::Program& program,
                                                                          const kit::Node& node) {
  const std::string key = kit::describe(model, program, node);
  if (const auto known = remedies_.find(key); known != remedies_.end()) return known->second;

  const std::vector<uint32_t> constants = narrow_constants(model, program, node);
  kit::Model trial = model;
  const kit::Program& trial_program = trial.programs[&program - model.programs.data()];
  const kit::Node& trial_node = trial_program.nodes[&node - program.nodes.data()];
  for (Choice& choice : choices_for(model, constants)) {
    for (const uint32_t i : constants) trial.constants[i].encoding = choice.encodings[model.constants[i].encoding];
    kit::Verdict verdict = backend_.supports(trial, trial_program, trial_node);
    if (verdict.support != kit::Support::no) return remedies_[key] = {std::move(choice.encodings), std::move(verdict)};
  }
  return remedies_[key];
}

kit::Verdict WideningBackend::supports(const kit::Model& model, const kit::Program& program, const kit::Node& node) {
  kit::Verdict verdict = backend_.supports(model, program, node);
  if (verdict.support != kit::Support::no || narrow_constants(model, program, node).empty()) return verdict;
  const std::optional<Remedy>& remedy = remedy_for(model, program, node);
  return remedy ? remedy->verdict : verdict;
}

// What suits one reader of a constant may not suit another, so this goes on until no node asks for more.
kit::Model WideningBackend::widened(kit::Model model) {
  while (true) {
    std::map<uint32_t, std::string> changes;
    for (const kit::Program& program : model.programs) {
      for (const kit::Node& node : program.nodes) {
        const std::vector<uint32_t> constants = narrow_constants(model, program, node);
        if (constants.empty() || backend_.supports(model, program, node).support != kit::Support::no) continue;
        const std::optional<Remedy>& remedy = remedy_for(model, program, node);
        if (!remedy) continue;
        for (const uint32_t constant : constants) {
          const kit::Constant& stored = model.constants[constant];
          const std::string& to = remedy->encodings.at(stored.encoding);
          if (to == stored.encoding) continue;
          std::string& widest = changes.emplace(constant, to).first->second;
          if (bytes_in(stored, to) > bytes_in(stored, widest)) widest = to;
        }
      }
    }
    if (changes.empty()) return model;
    for (const auto& [constant, encoding] : changes) model.constants[constant].encoding = encoding;
  }
}

kit::Plan WideningBackend::plan(const kit::Model& model, const kit::Limits& limits) {
  return backend_.plan(widened(model), limits);
}

std::unique_ptr<kit::Executor> WideningBackend::load(const kit::Model& model, const kit::Limits& limits,
                                                     kit::Weights& weights) {
  const kit::Model wide = widened(model);
  const std::vector<Widened> changes = differences(model, wide);
  if (changes.empty()) return backend_.load(model, limits, weights);
  observer_(changes);
  auto recoded = std::make_unique<RecodedWeights>(weights, model.constants, wide.constants, widen);
  std::unique_ptr<kit::Executor> executor = backend_.load(wide, limits, *recoded);
  weights_ = std::move(recoded);
  return executor;
}

}  // namespace engine::encodings
