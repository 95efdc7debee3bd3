#include "core/models/rope_frequencies.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/base/error.hpp"

namespace engine::models {
namespace {

float positive(const Metadata& value) { return real_in(value, 1e-6, 1e30); }

float positive_or(const Metadata& value, double fallback) { return value.real_or(0) != 0 ? positive(value) : fallback; }

double theta_of(const Metadata& base) { return base ? real_in(base, 1.001, 1e30) : 10000; }

std::vector<float> unscaled(const ModelFiles& files, double theta, int64_t rotated) {
  if (rotated % 2 != 0) bad_input("{}: RoPE turns pairs, but is given {} elements", files.path().string(), rotated);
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

struct Yarn {
  Metadata factor, original_context, fast_turns, slow_turns, truncate;
};

/// As Llama 3's, but the blend goes by the pair's number, and scores are sharpened to make up for the longer context.
void scale_as_yarn(RopeFrequencies& rope, double theta, const Yarn& yarn) {
  const double factor = real_in(yarn.factor, 1, 1e6);
  const auto context = static_cast<double>(yarn.original_context.integer_in(1, 1 << 30));
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(context / (turns * 2 * std::numbers::pi)) / std::log(theta);
  };
  double low = pair_that_turns(positive_or(yarn.fast_turns, 32));
  double high = pair_that_turns(positive_or(yarn.slow_turns, 1));
  const bool whole = yarn.truncate.boolean_or(true);
  low = std::max(whole ? std::floor(low) : low, 0.0);
  high = std::min(whole ? std::ceil(high) : high, 2 * pairs - 1);
  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const double scaled = std::clamp((static_cast<double>(pair) - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
    rope.frequencies[pair] = static_cast<float>(rope.frequencies[pair] * (1 - scaled + scaled / factor));
  }
  rope.scale = static_cast<float>(1 + 0.1 * std::log(factor));
  rope.context = static_cast<uint32_t>(std::min(factor * context, 0x1p30));
}

void refuse_if_present(const Metadata& value) {
  if (value.real_or(0) != 0) value.refuse("is a variant of YaRN that is not supported");
}

[[noreturn]] void refuse_scaling(const Metadata& type, std::string_view supported) {
  type.refuse(format("is '{}', a RoPE scaling that is not supported. Supported: {}.", type.string(), supported));
}

RopeFrequencies from_gguf(const Settings& settings, Checkpoint& checkpoint, uint32_t head_size, bool local) {
  const ModelFiles& files = settings.files();
  const Metadata rotated = settings.gguf(local ? "rope.dimension_count_swa" : "rope.dimension_count");
  const double theta = theta_of(settings.gguf(local ? "rope.freq_base_swa" : "rope.freq_base"));
  RopeFrequencies rope = {unscaled(files, theta, rotated ? rotated.integer_in(2, head_size) : head_size)};
  if (local) return rope;
  std::vector<float>& frequencies = rope.frequencies;

  const auto scaling = [&](std::string_view key) { return settings.gguf(format("rope.scaling.{}", key)); };
  const Metadata type = scaling("type");
  if (type.string_or("linear") == "linear") {
    scale_linearly(frequencies, positive_or(settings.find({"rope.scaling.factor", "rope.scale_linear"}, {}), 1));
  } else if (type.string() == "yarn") {
    refuse_if_present(scaling("yarn_log_multiplier"));
    // yarn_attn_factor is passed over, as llama.cpp does: it may be a config's attn_factor, which transformers ignores.
    scale_as_yarn(rope, theta,
                  {scaling("factor"), scaling("original_context_length"), scaling("yarn_beta_fast"),
                   scaling("yarn_beta_slow"), scaling("yarn_truncate")});
  } else if (type.string() != "none") {
    refuse_scaling(type, "none, linear, yarn, llama3 (as rope_freqs.weight)");
  }

  if (const TensorName name{"rope_freqs"}; checkpoint.has(name)) {
    const std::vector<float> divisors = checkpoint.take(name, {static_cast<int64_t>(frequencies.size())}).floats();
    for (size_t pair = 0; pair < divisors.size(); ++pair) {
      frequencies[pair] /= divisors[pair];
      if (!std::isfinite(frequencies[pair])) {
        bad_input("{}: rope_freqs.weight divides a frequency by {}", files.path().string(), divisors[pair]);
      }
    }
  }
  return rope;
}

RopeFrequencies from_config(const Settings& settings, uint32_t head_size, bool local) {
  // transformers 5 gathers in rope_parameters what version 4 has in rope_scaling and at the top.
  Metadata gathered = settings.json("rope_parameters");
  if (settings.architecture().local_rope) gathered = gathered[local ? "sliding_attention" : "full_attention"];
  if (gathered["full_attention"]) gathered.refuse("differs by layer type, which this architecture does not support");
  const Metadata parameters = !local && settings.json("rope_scaling") ? settings.json("rope_scaling") : gathered;
  const auto find = [&](std::string_view key, std::string_view outer_key) {
    if (parameters[key]) return parameters[key];
    return gathered[key] ? gathered[key] : settings.json(outer_key);
  };
  const Metadata type = parameters["rope_type"] ? parameters["rope_type"] : parameters["type"];
  const std::string_view name = type.string_or("default");
  const bool proportional = name == "proportional";
  const Metadata share = find("partial_rotary_factor", "partial_rotary_factor");
  if (share.real_or(1) != 1 && !proportional && !settings.architecture().recurrent) share.refuse("must be 1");
  if (share) real_in(share, 2.0 / head_size, 1);
  const auto rotated = static_cast<uint32_t>(head_size * share.real_or(1));

  const double theta = theta_of(find("rope_theta", local ? "rope_local_base_freq" : "rope_theta"));
  RopeFrequencies rope = {unscaled(settings.files(), theta, proportional ? head_size : rotated)};
  if (name == "linear") {
    scale_linearly(rope.frequencies, positive(parameters["factor"]));
  } else if (name == "llama3") {
    scale_as_llama3(rope.frequencies, parameters);
  } else if (name == "yarn") {
    refuse_if_present(parameters["mscale_all_dim"]);
    scale_as_yarn(rope, theta,
                  {parameters["factor"], find("original_max_position_embeddings", "max_position_embeddings"),
                   parameters["beta_fast"], parameters["beta_slow"], parameters["truncate"]});
    rope.scale = positive_or(parameters["attention_factor"], rope.scale);
  } else if (proportional) {
    // The pairs are those of the whole head, and the slow ones stand still.
    std::fill(rope.frequencies.begin() + rotated / 2, rope.frequencies.end(), 0.0F);
    scale_linearly(rope.frequencies, positive_or(parameters["factor"], 1));
  } else if (name != "default") {
    refuse_scaling(type, "default, linear, llama3, proportional, yarn");
  }
  return rope;
}

}  // namespace

RopeFrequencies rope_frequencies(const Settings& settings, Checkpoint& checkpoint, uint32_t head_size, bool local) {
  return settings.is_gguf() ? from_gguf(settings, checkpoint, head_size, local)
                            : from_config(settings, head_size, local);
}

}  // namespace engine::models
