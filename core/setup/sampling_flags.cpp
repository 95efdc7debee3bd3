#include "core/setup/sampling_flags.hpp"

namespace engine {

void describe_sampling(Flags& flags, SamplingChoices& sampling) {
  flags.add("--temperature", sampling.temperature, "0 always takes the likeliest token");
  flags.add("--top-k", sampling.top_k, "Draw from the N likeliest tokens; 0 for all");
  flags.add("--top-p", sampling.top_p, "Draw from the likeliest tokens that make up this probability");
  flags.add("--min-p", sampling.min_p, "Leave out tokens below this share of the best one's probability");
  flags.add("--repetition-penalty", sampling.repetition_penalty, "Scales down tokens seen before; 1 for none");
  flags.add("--frequency-penalty", sampling.frequency_penalty, "Taken off a logit for each use in the answer");
  flags.add("--presence-penalty", sampling.presence_penalty, "Taken off the logit of a token used in the answer");
  flags.add("--seed", sampling.seed, "Makes the draws repeatable; random by default");
}

SamplingChoices configured_sampling(const config::Sampling& configured) {
  return {.temperature = configured.temperature,
          .top_k = configured.top_k,
          .top_p = configured.top_p,
          .min_p = configured.min_p,
          .repetition_penalty = configured.repetition_penalty,
          .frequency_penalty = configured.frequency_penalty,
          .presence_penalty = configured.presence_penalty};
}

}  // namespace engine
