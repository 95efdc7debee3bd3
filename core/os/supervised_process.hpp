// A child process for work that may crash or hang. The child is only a supervisor: it forks a worker and, when the
// worker ends or the parent lets go or dies, kills the worker with everything that it has started.
#pragma once

#include <array>
#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace engine::os {

struct Ending {
  std::string signal;  ///< such as "SIGSEGV (Segmentation fault)"; empty if the worker exited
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
  class Descriptor {
   public:
    Descriptor() = default;
    ~Descriptor() { reset(); }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;

    int get() const { return number_; }
    void reset(int number = -1);

   private:
    int number_ = -1;
  };

  std::string drain(size_t channel);
  std::optional<Ending> read_ending();

  std::array<Descriptor, 5> channels_;  // by their numbers in the child
  int id_ = 0;
};

/// The child's side: runs `work` in the worker, which then idles until the parent lets go. Returns false at once if
/// this program was not started as a SupervisedProcess.
bool run_supervised(const std::function<void()>& work);

/// Sends bytes from the worker to the parent, after all that the worker has printed.
void write_answer(std::string_view bytes);

}  // namespace engine::os
