#pragma once

#include <filesystem>
#include <memory>

#include "core/backends/open_device.hpp"
#include "core/formats/model_files.hpp"
#include "core/models/language_model.hpp"
#include "core/runtime/fit.hpp"
#include "core/runtime/scheduler.hpp"
#include "core/text/tokenizer.hpp"

namespace engine {

/// All of a model that needs no device. It opens quickly, so that input can be checked before the slow load.
struct OpenModel {
  /// Throws bad_input if the model is missing, damaged or unsupported.
  static OpenModel open(const std::filesystem::path& path) { return from(ModelFiles::open(path)); }
  static OpenModel from(const ModelFiles& files);

  LanguageModel network;
  Tokenizer tokenizer;
};

struct LoadOptions {
  backends::Request backend;
  Workload workload = {};
  /// A prompt that is already known: if the context has no room for it, the load is refused before it reads weights.
  size_t prompt_tokens = 0;
  backends::Progress progress = {};
  std::optional<std::string> cache_element = {};  ///< as for set_cache_element
  /// The encoding that floating-point matrices are rounded to as they load.
  std::optional<std::string> quantise_to = {};
};

/// A model on its devices, ready for requests.
class LoadedModel {
 public:
  /// Throws bad_input, before it reads any weights, if the model does not fit beside the others of this process.
  /// If a device that was chosen automatically fails to load it, the next one is tried, with a warning.
  LoadedModel(OpenModel model, const LoadOptions& options);

  /// Gives each model its weights and a working context, in order, before they divide the memory that remains.
  static std::vector<std::unique_ptr<LoadedModel>> load_together(std::vector<OpenModel> models,
                                                                 const LoadOptions& options);

  const LanguageModel& network() const { return model_.network; }
  const Tokenizer& tokenizer() const { return model_.tokenizer; }
  /// The first of its devices.
  const backends::OpenDevice& device() const { return *devices_[main_side_]; }
  const std::vector<DeviceUse>& uses() const { return uses_; }
  uint32_t context() const { return scheduler_->capacity().limits.context; }
  Scheduler& scheduler() { return *scheduler_; }
  kit::Executor& executor() { return *executor_; }

  /// How long it took to find and open the device, and then to load the model onto it.
  double start_seconds() const { return start_seconds_; }
  double load_seconds() const { return load_seconds_; }

 private:
  struct Planned;

  static std::vector<std::unique_ptr<Planned>> plan(std::span<const OpenModel> models, const LoadOptions& options,
                                                    backends::Survey& survey);
  LoadedModel(Planned& planned, const LoadOptions& options, double start_seconds);

  OpenModel model_;
  size_t main_side_;
  std::vector<DeviceUse> uses_;
  std::optional<backends::MemoryBudget> budget_;
  std::vector<std::unique_ptr<backends::OpenDevice>> devices_;
  std::unique_ptr<kit::Executor> executor_;
  std::unique_ptr<Scheduler> scheduler_;
  double start_seconds_ = 0;
  double load_seconds_ = 0;
};

/// Throws bad_input unless the prompt has a token, and leaves room in the context for another.
void require_room_to_answer(size_t prompt_tokens, uint32_t context);

}  // namespace engine
