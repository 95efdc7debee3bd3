#pragma once

#include "core/config/settings.hpp"
#include "core/runtime/sampler.hpp"

namespace engine::cli {

inline SamplingChoices configured_sampling(const config::Sampling& configured) {
  return {.temperature = configured.temperature,
          .top_k = configured.top_k,
          .top_p = configured.top_p,
          .min_p = configured.min_p,
          .repetition_penalty = configured.repetition_penalty,
          .frequency_penalty = configured.frequency_penalty,
          .presence_penalty = configured.presence_penalty};
}

}  // namespace engine::cli
