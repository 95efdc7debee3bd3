#pragma once

#include "core/chat/worker.hpp"
#include "core/library/boundary.hpp"

/// Its generations share the worker, and with it the model.
struct EngineLlm {
  std::shared_ptr<engine::chat::Worker> worker;
  std::unique_ptr<engine::chat::Preparer> preparer;
  engine::SamplingChoices configured_sampling;
  EngineLlmFacts facts;
};
