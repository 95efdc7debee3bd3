#include "core/runtime/sampler.hpp"

#include <random>

#include "core/base/error.hpp"
#include "core/models/language_model.hpp"

namespace engine {
namespace {

constexpr float default_temperature = 0.7F;
constexpr float default_min_p = 0.05F;

float within(float value, float lowest, float highest, const char* name) {
  if (value >= lowest && value <= highest) return value;
  bad_input("the {} must be from {} to {}, not {}", name, lowest, highest, value);
}

}  // namespace

SamplingSettings resolve_sampling(const SamplingChoices& user, const SamplingDefaults& model) {
  // Our own filter steps aside for any other, so that it never changes what was asked for.
  const bool has_filter = user.top_k || user.top_p || model.top_k || model.top_p;
  const float temperature = user.temperature.value_or(model.temperature.value_or(default_temperature));
  const float min_p = user.min_p.value_or(model.min_p.value_or(has_filter ? 0 : default_min_p));
  const float repetition_penalty = user.repetition_penalty.value_or(model.repetition_penalty.value_or(1));
  return {
      .temperature = within(temperature, 0, 100, "temperature"),
      .top_k = user.top_k.value_or(model.top_k.value_or(0)),
      .top_p = within(user.top_p.value_or(model.top_p.value_or(1)), 0, 1, "top-p"),
      .min_p = within(min_p, 0, 1, "min-p"),
      .repetition_penalty = within(repetition_penalty, 0.01F, 100, "repetition penalty"),
      .frequency_penalty = within(user.frequency_penalty.value_or(0), -100, 100, "frequency penalty"),
      .presence_penalty = within(user.presence_penalty.value_or(0), -100, 100, "presence penalty"),
      .seed = user.seed ? *user.seed : std::random_device()(),
  };
}

Sampler::Sampler(const SamplingSettings& settings, std::span<const Token> prompt)
    : settings_(settings),
      row_{.temperature = settings.temperature,
           .top_k = settings.top_k,
           .top_p = settings.top_p,
           .min_p = settings.min_p,
           .seed = settings.seed} {
  if (settings.repetition_penalty == 1) return;
  for (const Token token : prompt) adjustment(token);
}

const kit::SamplingRow& Sampler::row(uint32_t position) {
  row_.position = position;
  return row_;
}

void Sampler::accept(Token token) {
  if (!settings_.has_penalties()) return;
  const auto count = static_cast<float>(++answer_counts_[token]);
  adjustment(token).offset = -settings_.presence_penalty - count * settings_.frequency_penalty;
}

kit::Adjustment& Sampler::adjustment(Token token) {
  const auto [entry, is_new] = adjustment_indices_.try_emplace(token, row_.adjustments.size());
  if (is_new) row_.adjustments.push_back({static_cast<uint32_t>(token), settings_.repetition_penalty, 0});
  return row_.adjustments[entry->second];
}

}  // namespace engine
