#pragma once

#include <filesystem>
#include <memory>

#include "core/backends/open_device.hpp"
#include "core/models/language_model.hpp"
#include "core/runtime/scheduler.hpp"
#include "core/text/tokenizer.hpp"

namespace engine {

/// All of a model that needs no device. It opens quickly, so that input can be checked before the slow load.
struct OpenModel {
  /// Throws bad_input if the model is missing, damaged or unsupported.
  static OpenModel open(const std::filesystem::path& path);

  LanguageModel network;
  Tokenizer tokenizer;
};

struct LoadOptions {
  backends::Request backend;
  Workload workload = {};
  /// A prompt that is already known: if the context has no room for it, the load is refused before it reads weights.
  size_t prompt_tokens = 0;
  backends::Progress progress = {};
};

/// A model on a device, ready for requests.
class LoadedModel {
 public:
  LoadedModel(OpenModel model, const LoadOptions& options);

  const LanguageModel& network() const { return model_.network; }
  const Tokenizer& tokenizer() const { return model_.tokenizer; }
  const backends::OpenDevice& device() const { return *device_; }
  uint32_t context() const { return scheduler_->capacity().limits.context; }
  Scheduler& scheduler() { return *scheduler_; }

  /// How long it took to find and open the device, and then to load the model onto it.
  double start_seconds() const { return start_seconds_; }
  double load_seconds() const { return load_seconds_; }

 private:
  OpenModel model_;
  std::unique_ptr<backends::OpenDevice> device_;
  std::unique_ptr<kit::Executor> executor_;
  std::unique_ptr<Scheduler> scheduler_;
  double start_seconds_ = 0;
  double load_seconds_ = 0;
};

/// Throws bad_input unless the prompt has a token, and leaves room in the context for another.
void require_room_to_answer(size_t prompt_tokens, uint32_t context);

}  // namespace engine
