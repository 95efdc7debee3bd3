#pragma once

#include <engine/kit/builder.hpp>
#include <mutex>

#include "core/library/boundary.hpp"

/// One program with no outputs yet.
struct EngineGraph {
  mutable std::mutex mutex;
  engine::kit::Model model;
  engine::kit::ProgramBuilder builder{model};
  std::vector<std::shared_ptr<const engine::kit::Bytes>> constants;  ///< shared with its runners
};
