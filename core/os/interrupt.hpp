#pragma once

#include <memory>

namespace engine::os {

/// While one exists, Ctrl-C sets a flag and does not end the process. They may be nested. For programs only.
class InterruptCatcher {
 public:
  /// What Ctrl-C does to a read or write that is waiting.
  enum class WaitingCalls { resume, fail };

  explicit InterruptCatcher(WaitingCalls calls = WaitingCalls::resume);
  ~InterruptCatcher();
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;

 private:
  struct Handler;
  std::unique_ptr<Handler> previous_;
};

/// Whether Ctrl-C was caught since the last call.
bool take_interrupt();

}  // namespace engine::os
