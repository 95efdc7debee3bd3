#pragma once

#include "core/config/settings.hpp"
#include "core/runtime/sampler.hpp"
#include "core/setup/flags.hpp"

namespace engine {

void describe_sampling(Flags& flags, SamplingChoices& sampling);

SamplingChoices configured_sampling(const config::Sampling& configured);

}  // namespace engine
