#pragma once

#include "core/cli/command.hpp"
#include "core/cli/json.hpp"
#include "core/runtime/loaded_model.hpp"
#include "core/setup/backend_flags.hpp"

namespace engine::cli {

/// Loads a model onto the device that the flags choose, with a progress bar. --context beats the workload's.
/// A model for another task is bad input.
LoadedModel load_model(OpenModel model, const BackendFlags& flags, const GlobalFlags& global, Workload workload = {},
                       size_t prompt_tokens = 0, Task task = Task::generate);

/// The same for several models, which share the devices' memory.
std::vector<std::unique_ptr<LoadedModel>> load_models(std::vector<OpenModel> models, const BackendFlags& flags,
                                                      const GlobalFlags& global, Workload workload);

/// "Llama 3.2 1B on cuda:0 (NVIDIA H100)"
std::string describe_model(const LoadedModel& model);

/// What a model takes of each of its devices.
Json placement_json(const std::vector<DeviceUse>& uses);

/// The members that every command's result starts with.
Json result_json(const LoadedModel& model);

}  // namespace engine::cli
