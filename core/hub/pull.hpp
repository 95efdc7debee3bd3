#pragma once

#include "core/hub/cache.hpp"
#include "core/hub/progress.hpp"

namespace engine::hub {

/// Brings the hub's newest version into the cache, checking the files that are there already. Under HF_HUB_OFFLINE it
/// only looks in the cache.
CachedModel pull(const Reference& reference, const StartProgress& start_progress);

/// The cached model, without touching the network; or else pulls it.
CachedModel find_or_pull(const Reference& reference, const StartProgress& start_progress);

}  // namespace engine::hub
