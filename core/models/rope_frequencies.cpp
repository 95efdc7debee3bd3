#include "core/models/rope_frequencies.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/base/error.hpp"
#include "core/models/configuration.hpp"

namespace engine::models {
namespace {

float positive(const Metadata& value) { return real_in(value, 1e-6, 1e30); }

std::vector<float> unscaled(const ModelFiles& files, const Metadata& base, int64_t rotated) {
  if (rotated % 2 != 0) bad_input("{}: RoPE turns pairs, but is given {} elements", files.path().string(), rotated);
  const double theta = base ? real_in(base, 1, 1e30) : 10000;
  std::vector<float> frequencies(rotated / 2);
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    frequencies[pair] = static_cast<float>(std::pow(theta, -2.0 * pair / rotated));
  }
  return frequencies;
}

void scale_linearly(std::vector<float>& frequencies, float factor) {
  for (float& frequency : frequencies) frequency /= factor;
}

/// Pairs that turn often within the original context stay as they are, slow ones are scaled, and the rest blend.
void scale_as_llama3(std::vector<float>& frequencies, const Metadata& parameters) {
  const double factor = positive(parameters["factor"]);
  const double context = positive(parameters["original_max_position_embeddings"]);
  const double low = positive(parameters["low_freq_factor"]);
  const double high = real_in(parameters["high_freq_factor"], low, 1e30);
  for (float& frequency : frequencies) {
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = turns >= high ? 1 : std::max(0.0, (turns - low) / (high - low));
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
  }
}

[[noreturn]] void refuse_scaling(const Metadata& type, std::string_view supported) {
  type.refuse(format("is '{}', a RoPE scaling that is not supported. Supported: {}.", type.string(), supported));
}

std::vector<float> from_gguf(const ModelFiles& files, Checkpoint& checkpoint, uint32_t head_size) {
  const Metadata rotated = gguf_setting(files, "rope.dimension_count");
  std::vector<float> frequencies =
      unscaled(files, gguf_setting(files, "rope.freq_base"), rotated ? rotated.integer_in(2, head_size) : head_size);

  const Metadata type = gguf_setting(files, "rope.scaling.type");
  if (type.string_or("linear") == "linear") {
    Metadata factor = gguf_setting(files, "rope.scaling.factor");
    if (!factor) factor = gguf_setting(files, "rope.scale_linear");
    if (factor.real_or(0) != 0) scale_linearly(frequencies, positive(factor));
  } else if (type.string() != "none") {
    refuse_scaling(type, "none, linear, llama3 (as rope_freqs.weight)");
  }

  if (const TensorName name{"rope_freqs"}; checkpoint.has(name)) {
    const std::vector<float> divisors = checkpoint.take_floats(name, frequencies.size());
    for (size_t pair = 0; pair < divisors.size(); ++pair) {
      frequencies[pair] /= divisors[pair];
      if (!std::isfinite(frequencies[pair])) {
        bad_input("{}: rope_freqs.weight divides a frequency by {}", files.path().string(), divisors[pair]);
      }
    }
  }
  return frequencies;
}

std::vector<float> from_config(const ModelFiles& files, uint32_t head_size) {
  // transformers 5 gathers in rope_parameters what version 4 has in rope_scaling and at the top.
  const Metadata& config = files.metadata();
  const Metadata parameters = config["rope_scaling"] ? config["rope_scaling"] : config["rope_parameters"];
  const auto find = [&](std::string_view key) {
    if (parameters[key]) return parameters[key];
    return config["rope_parameters"][key] ? config["rope_parameters"][key] : config[key];
  };
  if (const Metadata share = find("partial_rotary_factor"); share.real_or(1) != 1) share.refuse("must be 1");
  if (parameters["full_attention"]) parameters.refuse("differs by layer type, which is not supported");
  std::vector<float> frequencies = unscaled(files, find("rope_theta"), head_size);

  const Metadata type = parameters["rope_type"] ? parameters["rope_type"] : parameters["type"];
  const std::string_view name = type.string_or("default");
  if (name == "linear") {
    scale_linearly(frequencies, positive(parameters["factor"]));
  } else if (name == "llama3") {
    scale_as_llama3(frequencies, parameters);
  } else if (name != "default") {
    refuse_scaling(type, "default, linear, llama3");
  }
  return frequencies;
}

}  // namespace

std::vector<float> rope_frequencies(const ModelFiles& files, Checkpoint& checkpoint, uint32_t head_size) {
  return files.format() == ModelFormat::gguf ? from_gguf(files, checkpoint, head_size) : from_config(files, head_size);
}

}  // namespace engine::models
