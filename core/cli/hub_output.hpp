#pragma once

#include <string>

#include "core/cli/json.hpp"
#include "core/hub/cache.hpp"
#include "core/hub/progress.hpp"

namespace engine::cli {

/// A hub::StartProgress that draws a bar.
hub::Progress show_download(const std::string& label);

Json to_json(const hub::CachedModel& model);

}  // namespace engine::cli
