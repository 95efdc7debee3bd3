#pragma once

#include "core/hub/cache.hpp"
#include "core/hub/progress.hpp"

namespace engine::hub {

/// Fetches what is missing or corrupt. The model appears in the cache only once all of its files are whole.
CachedModel download_model(const Reference& reference, const StartProgress& start_progress);

}  // namespace engine::hub
