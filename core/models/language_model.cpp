#include "core/models/language_model.hpp"

#include <algorithm>
#include <limits>

#include "core/base/error.hpp"
#include "core/models/network.hpp"

namespace engine {
namespace {

std::string read_name(const ModelFiles& files) {
  if (files.format() == ModelFormat::gguf) {
    // Converters that know no better write the architecture, or the name of the folder, which in a cache is a commit.
    const std::string_view name = files.metadata()["general.name"].string_or("");
    const bool is_commit = name.size() == 40 && name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
    const bool says_nothing = name.empty() || is_commit || name == files.metadata()["general.architecture"].string();
    return says_nothing ? files.path().stem().string() : std::string(name);
  }
  const std::filesystem::path folder = (std::filesystem::absolute(files.path()) / "").lexically_normal().parent_path();
  // The hub's cache keeps a model in models--OWNER--NAME/snapshots/COMMIT.
  const std::string repository = folder.parent_path().parent_path().filename().string();
  if (folder.parent_path().filename() == "snapshots" && repository.starts_with("models--")) {
    return repository.substr(repository.rfind("--") + 2);
  }
  return folder.filename().string();
}

SamplingDefaults read_sampling(const ModelFiles& files) {
  const auto find = [&](std::string_view gguf_key, std::string_view json_key) {
    if (files.format() == ModelFormat::gguf) return files.metadata()[format("general.sampling.{}", gguf_key)];
    return files.generation_config()[json_key];
  };
  const auto real = [](const Metadata& value, double lowest, double highest) {
    return value ? std::optional(models::real_in(value, lowest, highest)) : std::nullopt;
  };
  SamplingDefaults defaults{
      .temperature = real(find("temp", "temperature"), 0, 1e3),
      .top_p = real(find("top_p", "top_p"), 0, 1),
      .min_p = real(find("min_p", "min_p"), 0, 1),
      .repetition_penalty = real(find("penalty_repeat", "repetition_penalty"), 1e-3, 1e3),
  };
  if (const Metadata top_k = find("top_k", "top_k")) {
    // Both -1 and 0 are in use for no limit.
    defaults.top_k = std::max<int64_t>(0, top_k.integer_in(-1, std::numeric_limits<int32_t>::max()));
  }
  if (!files.generation_config()["do_sample"].boolean_or(true)) defaults.temperature = 0;
  return defaults;
}

}  // namespace

/// A token reads every constant whole, except one row of a table that only `embed` uses, and only its own experts.
void count_bytes(LanguageModel& model) {
  model.weight_bytes = model.bytes_per_token = 0;
  const kit::Program& program = model.graph.programs.front();
  std::vector<size_t> rows_read(program.values.size(), 1);
  for (const kit::Node& node : program.nodes) {
    if (std::holds_alternative<kit::op::Embed>(node.op)) continue;
    for (const kit::ValueId input : node.inputs) {
      if (input == kit::none || program.values[input].constant == kit::none) continue;
      rows_read[input] = program.values[input].rows({});
      if (!std::holds_alternative<kit::op::MoeFfn>(node.op)) continue;
      rows_read[input] =
          rows_read[input] / program.values[input].dimensions[0] * program.values[node.inputs[1]].width();
    }
  }
  for (size_t id = 0; id < program.values.size(); ++id) {
    if (program.values[id].constant == kit::none) continue;
    const kit::Constant& constant = model.graph.constants[program.values[id].constant];
    const uint64_t row_bytes = kit::find_encoding(constant.encoding)->row_bytes(constant.width());
    model.weight_bytes += row_bytes * constant.rows();
    model.bytes_per_token += row_bytes * rows_read[id];
  }
}

LanguageModel build_language_model(const ModelFiles& files) {
  if (files.format() != ModelFormat::gguf && !std::filesystem::is_directory(files.path())) {
    bad_input("{} holds only tensors; give the folder of the model", files.path().string());
  }
  const models::Architecture& architecture = models::find_architecture(files);
  if (files.tensors().empty()) {
    bad_input("{} holds no weights. A model is a GGUF file with tensors, or a folder with safetensors files.",
              files.path().string());
  }
  models::Network network(files, architecture);
  const models::Value output = architecture.output(network);
  LanguageModel model = std::move(network).finish(output);
  model.name = read_name(files);
  model.architecture = files.format() == ModelFormat::gguf ? architecture.gguf_name : architecture.model_type;
  model.sampling = read_sampling(files);
  count_bytes(model);
  return model;
}

}  // namespace engine
