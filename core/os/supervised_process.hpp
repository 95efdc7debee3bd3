// A child process for work that may crash or hang. When the worker ends, or the parent lets go or dies, the worker is
// killed with everything that it has started.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace engine::os {

struct Ending {
  std::string crash;  ///< such as "SIGSEGV (Segmentation fault)"; empty if the worker exited
  bool illegal_instruction = false;
  int status = 0;
};

/// What has arrived from a worker since the last read.
struct WorkerOutput {
  std::string answer;
  std::string standard_output;
  std::string standard_error;
  std::optional<Ending> ending;
};

/// The parent's side.
class SupervisedProcess {
 public:
  /// Spawns a program that calls run_supervised. Throws std::system_error if it cannot be started.
  SupervisedProcess(const std::filesystem::path& program, const std::vector<std::string>& arguments);
  /// Waits for the worker to be gone, but not for long: a process can be stuck in the kernel.
  ~SupervisedProcess();
  SupervisedProcess(const SupervisedProcess&) = delete;
  SupervisedProcess& operator=(const SupervisedProcess&) = delete;

  /// Returns as soon as there is anything, or empty-handed after `patience`.
  WorkerOutput read(std::chrono::milliseconds patience);

 private:
  struct Child;
  std::unique_ptr<Child> child_;
};

/// The child's side: runs `work` in the worker, which then idles until the parent lets go. Returns false at once if
/// this program was not started as a SupervisedProcess.
bool run_supervised(const std::function<void()>& work);

/// Sends bytes from the worker to the parent, after all that the worker has printed.
void write_answer(std::string_view bytes);

}  // namespace engine::os
