#include "core/models/quantised_model.hpp"

#include <algorithm>
#include <map>

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/encodings/quantising.hpp"
#include "core/encodings/recoded_weights.hpp"

namespace engine {
namespace {

bool has_row_for_each_token(const kit::Constant& constant, const LanguageModel& model) {
  return constant.dimensions.size() == 2 && constant.rows() == model.vocabulary_size;
}

/// The matrices, less those that an exact node reads, such as a router, and the small tables of positions and types.
std::vector<bool> find_candidates(const LanguageModel& model) {
  std::vector<bool> candidates(model.graph.constants.size(), true);
  for (const kit::Program& program : model.graph.programs) {
    for (const kit::Node& node : program.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const uint32_t constant = node.inputs[i] == kit::none ? kit::none : program.values[node.inputs[i]].constant;
        if (constant == kit::none) continue;
        const bool is_small_table = std::holds_alternative<kit::op::Embed>(node.op) &&
                                    !has_row_for_each_token(model.graph.constants[constant], model);
        if (!node.reads_matrix(i) || node.exact || is_small_table) candidates[constant] = false;
      }
    }
  }
  return candidates;
}

/// Null if its rows fit no block.
const kit::Encoding* encoding_for(const kit::Constant& constant, const LanguageModel& model, std::string_view wanted) {
  // An error in the output matrix goes straight into the logits.
  if (wanted == "q4_k" && has_row_for_each_token(constant, model)) wanted = "q6_k";
  for (const kit::Encoding* encoding : {kit::find_encoding(wanted), kit::find_encoding("q8_0")}) {
    if (constant.width() % encoding->block_size == 0) return encoding;
  }
  return nullptr;
}

struct QuantisedWeights {
  QuantisedWeights(std::shared_ptr<kit::Weights> source, const std::vector<kit::Constant>& stored,
                   const std::vector<kit::Constant>& wanted)
      : source(std::move(source)), recoded(*this->source, stored, wanted, encodings::quantise) {}

  std::shared_ptr<kit::Weights> source;
  encodings::RecodedWeights recoded;
};

std::string describe(const std::map<std::string, size_t>& counts, std::string_view link) {
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [encoding, count] : counts) parts.push_back(format("{} {} {}", count, link, encoding));
  return join(parts);
}

}  // namespace

void quantise_model(LanguageModel& model, std::string_view encoding) {
  if (std::ranges::count(encodings::quantised_encodings, encoding) == 0) {
    bad_input("weights cannot be quantised to '{}'. Supported: {}.", encoding, join(encodings::quantised_encodings));
  }
  const std::vector<kit::Constant> stored = model.graph.constants;
  const std::vector<bool> candidates = find_candidates(model);
  std::map<std::string, size_t> changed;
  std::map<std::string, size_t> kept;
  for (size_t i = 0; i < stored.size(); ++i) {
    if (!candidates[i]) continue;
    const bool is_float = stored[i].encoding == "f32" || stored[i].encoding == "f16" || stored[i].encoding == "bf16";
    const kit::Encoding* target = is_float ? encoding_for(stored[i], model, encoding) : nullptr;
    if (target != nullptr) model.graph.constants[i].encoding = target->name;
    ++(target != nullptr ? changed : kept)[model.graph.constants[i].encoding];
  }
  if (changed.empty()) {
    bad_input(
        "{} has nothing to quantise, which takes floating-point matrices with rows of a multiple of 32. It has {}.",
        model.name, describe(kept, "in"));
  }
  const auto weights = std::make_shared<QuantisedWeights>(std::move(model.weights), stored, model.graph.constants);
  model.weights = {weights, &weights->recoded};
  const uint64_t stored_bytes = model.weight_bytes;
  count_bytes(model);
  log::info("quantising the weights from {} to {}. Matrices: {}{}", format_bytes(stored_bytes),
            format_bytes(model.weight_bytes), describe(changed, "to"),
            kept.empty() ? "" : ", " + describe(kept, "left in"));
}

}  // namespace engine
