#include <algorithm>
#include <engine/kit/encodings.hpp>
#include <set>

#include "core/base/error.hpp"
#include "core/cli/doctor/diagnosis.hpp"
#include "core/models/architecture.hpp"
#include "core/models/language_model.hpp"
#include "core/models/quantised_model.hpp"
#include "core/text/chat/chat_template.hpp"
#include "core/text/tokenizer.hpp"

namespace engine::cli {
namespace {

/// Adds what `find` returns, or why it failed, so that one fault does not hide the others.
bool examine(ModelCheck& check, const char* name, const std::function<std::string()>& find) {
  try {
    check.aspects.push_back({name, find()});
  } catch (const std::runtime_error& error) {
    check.aspects.push_back({name, error.what(), false});
  }
  return check.aspects.back().supported;
}

std::string list_encodings(const ModelFiles& files) {
  std::set<std::string> known;
  std::set<std::string> unknown;
  for (const StoredTensor& tensor : files.tensors()) {
    (kit::find_encoding(tensor.encoding) != nullptr ? known : unknown).insert(tensor.encoding);
  }
  if (!unknown.empty()) bad_input("there is no decoder for {}", join(unknown));
  return join(known);
}

std::string try_template(const Tokenizer& tokenizer) {
  if (tokenizer.chat_template().empty()) return "none; the model can only continue a text";
  const Message greeting[] = {{"user", "Hello"}};
  ChatTemplate(tokenizer.chat_template(), std::string(tokenizer.bos_text()), std::string(tokenizer.eos_text()))
      .render(greeting, true);
  return "renders a conversation";
}

std::optional<LanguageModel> examine_network(ModelCheck& check, const ModelFiles& files, const BackendFlags& flags) {
  std::optional<LanguageModel> model;
  examine(check, "architecture", [&] {
    const models::Architecture& architecture = models::find_architecture(files);
    return std::string(files.format() == ModelFormat::gguf ? architecture.gguf_name : architecture.model_type);
  });
  if (check.supported()) {
    examine(check, "weights", [&] {
      model = build_language_model(files);
      if (flags.quantize) quantise_model(*model, *flags.quantize);
      return format_bytes(model->weight_bytes);
    });
  }
  examine(check, "encodings", [&] {
    if (!model) return list_encodings(files);
    std::set<std::string> used;  // a checkpoint may also hold masks and counters, in any type
    for (const kit::Constant& constant : model->graph.constants) used.insert(constant.encoding);
    return join(used);
  });
  return model;
}

void examine_text(ModelCheck& check, const ModelFiles& files) {
  std::optional<Tokenizer> tokenizer;
  examine(check, "tokenizer", [&] { return format("{} tokens", tokenizer.emplace(Tokenizer::load(files)).size()); });
  if (tokenizer) examine(check, "template", [&] { return try_template(*tokenizer); });
}

void examine_fit(ModelCheck& check, const LanguageModel& model, backends::DeviceSet& devices,
                 std::optional<uint32_t> context) {
  const bool placed = examine(check, "placement", [&] {
    Fit fit(model, devices, {.context = context});
    fit.grow();
    check.device = devices[fit.main_side()].id();
    check.uses = fit.uses();
    check.moves = fit.placement().moves;
    check.largest_context = fit.capacity().limits.context;
    std::vector<std::string> parts;
    for (const DeviceUse& use : fit.uses()) parts.push_back(fit.describe(use));
    return join(parts, "; ");
  });
  if (!placed) return;
  examine(check, "context", [&] {
    if (context) {
      Fit fit(model, devices, {}, *context);
      fit.grow();
      check.largest_context = std::max(*context, fit.capacity().limits.context);
    }
    return format("{} tokens fit, of the {} that it was trained for", *check.largest_context, model.trained_context);
  });
}

std::unique_ptr<backends::DeviceSet> try_to_open(backends::Survey& survey) {
  try {
    return std::make_unique<backends::DeviceSet>(survey);
  } catch (const Error& error) {
    if (error.fault() != Fault::no_backend) throw;
    return nullptr;  // the report has the reasons
  }
}

}  // namespace

bool ModelCheck::supported() const {
  return std::all_of(aspects.begin(), aspects.end(), [](const ModelAspect& aspect) { return aspect.supported; });
}

ModelCheck check_model(const ModelFiles& files, backends::Survey& survey, const BackendFlags& flags) {
  ModelCheck check{.path = files.path()};
  std::optional<LanguageModel> model = examine_network(check, files, flags);
  examine_text(check, files);
  if (!model) return check;
  check.trained_context = model->trained_context;
  if (flags.kv_cache) set_cache_element(model->graph, *flags.kv_cache);
  if (const auto devices = try_to_open(survey)) examine_fit(check, *model, *devices, flags.context);
  return check;
}

}  // namespace engine::cli
