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
  for (const auto& [token, bias] : user.logit_bias) within(bias, -100, 100, "logit bias");
  return {
      .temperature = within(temperature, 0, 100, "temperature"),
      .top_k = user.top_k.value_or(model.top_k.value_or(0)),
      .top_p = within(user.top_p.value_or(model.top_p.value_or(1)), 0, 1, "top-p"),
      .min_p = within(min_p, 0, 1, "min-p"),
      .repetition_penalty = within(repetition_penalty, 0.01F, 100, "repetition penalty"),
      .frequency_penalty = within(user.frequency_penalty.value_or(0), -100, 100, "frequency penalty"),
      .presence_penalty = within(user.presence_penalty.value_or(0), -100, 100, "presence penalty"),
      .seed = user.seed ? *user.seed : std::random_device()(),
      .logit_bias = user.logit_bias,
  };
}

Sampler::Sampler(const SamplingSettings& settings, std::span<const Token> prompt, std::optional<uint32_t> logprobs,
                 std::shared_ptr<TokenFilter> filter)
    : settings_(settings),
      filter_(std::move(filter)),
      row_{.temperature = settings.temperature,
           .top_k = settings.top_k,
           .top_p = settings.top_p,
           .min_p = settings.min_p,
           .logprobs = logprobs ? *logprobs + 1 : 0,
           .seed = settings.seed} {
  for (const auto& [token, bias] : settings.logit_bias) adjustment(token).offset += bias;
  if (settings.repetition_penalty == 1) return;
  for (const Token token : prompt) adjustment(token).factor = settings.repetition_penalty;
}

const kit::SamplingRow& Sampler::row(uint32_t position) {
  row_.position = position;
  if (filter_) {
    const std::span<const uint32_t> mask = filter_->mask();
    row_.mask.assign(mask.begin(), mask.end());
  }
  return row_;
}

void Sampler::accept(Token token) {
  if (filter_) filter_->accept(token);
  if (!settings_.has_penalties()) return;
  kit::Adjustment& penalised = adjustment(token);
  penalised.factor = settings_.repetition_penalty;
  penalised.offset -= settings_.frequency_penalty + (in_answer_.insert(token).second ? settings_.presence_penalty : 0);
}

kit::Adjustment& Sampler::adjustment(Token token) {
  const auto [entry, is_new] = adjustment_indices_.try_emplace(token, row_.adjustments.size());
  if (is_new) row_.adjustments.push_back({.token = static_cast<uint32_t>(token)});
  return row_.adjustments[entry->second];
}

}  // namespace engine
