#include "core/chat/request.hpp"

namespace engine::chat {

void fill_gaps(SamplingChoices& choices, const SamplingChoices& defaults) {
  const auto fill = [](auto& choice, const auto& fallback) { choice = choice ? choice : fallback; };
  fill(choices.temperature, defaults.temperature);
  fill(choices.top_k, defaults.top_k);
  fill(choices.top_p, defaults.top_p);
  fill(choices.min_p, defaults.min_p);
  fill(choices.repetition_penalty, defaults.repetition_penalty);
  fill(choices.frequency_penalty, defaults.frequency_penalty);
  fill(choices.presence_penalty, defaults.presence_penalty);
}

}  // namespace engine::chat
