// The kit's data as the C structs of the ABI, for the host's side. A view points into what it was made from.
#pragma once

#include <engine/plugin_sampling.h>

#include <engine/kit/step.hpp>
#include <vector>

namespace engine::kit {

template <typename T>
EngineArray array_of(const std::vector<T>& elements) {
  return {elements.data(), static_cast<uint32_t>(elements.size()), sizeof(T)};
}

EngineLimits view_of(const Limits& limits);

struct ModelView {
  explicit ModelView(const Model& source);
  ModelView(const ModelView&) = delete;
  ModelView& operator=(const ModelView&) = delete;

  struct ProgramParts {
    std::vector<EngineValue> values;
    std::vector<EngineNode> nodes;
    std::vector<std::vector<EngineAttribute>> attributes;  ///< for each node
  };

  std::vector<EngineConstant> constants;
  std::vector<EngineCache> caches;
  std::vector<ProgramParts> parts;
  std::vector<EngineProgram> programs;
  EngineModel model = {};
};

struct SamplingRowView {
  explicit SamplingRowView(const SamplingRow& source);
  SamplingRowView(SamplingRowView&&) = default;

  std::vector<EngineAdjustment> adjustments;
  EngineSamplingRow row = {};
};

struct StepView {
  explicit StepView(const Step& source);
  StepView(const StepView&) = delete;
  StepView& operator=(const StepView&) = delete;

  std::vector<std::vector<const uint32_t*>> page_tables;  ///< for each sequence
  std::vector<EngineSequence> sequences;
  std::vector<EngineCopy> copies;
  std::vector<EngineBuffer> inputs;
  std::vector<SamplingRowView> row_views;
  std::vector<EngineSamplingRow> rows;
  EngineStep step = {};
  EngineSampling sampling = {};  ///< zero unless the step samples
};

}  // namespace engine::kit
