#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "arithmetic.hpp"

namespace engine::cpu {

/// Threads that live as long as the pool. Between rounds they spin briefly and then sleep.
///
/// Each thread starts on its own contiguous share of a round's jobs, which keeps its memory reads in one stream, and
/// then takes from the others'. A round waits only for threads that have joined it, so one that the system has set
/// aside holds nobody up.
class ThreadPool {
 public:
  /// The caller of `run` is one of the threads, number 0.
  explicit ThreadPool(unsigned threads);
  ~ThreadPool();

  unsigned size() const { return shares_.size(); }

  /// Calls job(index, thread) for each index below `count`. If a job throws, the rest are dropped and so does `run`.
  template <typename Job>
  void run(size_t count, const Job& job) {
    run_round(count, &job,
              [](const void* self, size_t index, unsigned thread) { (*static_cast<const Job*>(self))(index, thread); });
  }

  /// The same for small jobs, `grain` at a time. No more than that stay on the calling thread.
  template <typename Job>
  void run(size_t count, size_t grain, const Job& job) {
    run(divide_up(count, grain), [&](size_t group, unsigned thread) {
      for (size_t index = group * grain; index < count && index < (group + 1) * grain; ++index) job(index, thread);
    });
  }

 private:
  using Invoke = void (*)(const void* job, size_t index, unsigned thread);

  struct alignas(cache_line_bytes) Share {
    std::atomic<size_t> next = 0;
    size_t end = 0;
  };

  void run_round(size_t count, const void* job, Invoke invoke);
  void take_jobs(unsigned thread);
  void serve(unsigned thread);
  uint64_t await_round(uint64_t last);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable finished_;
  std::exception_ptr failure_;

  alignas(cache_line_bytes) std::atomic<uint64_t> round_ = 0;  ///< odd while a round may be joined
  std::atomic<bool> stopping_ = false;
  std::atomic<unsigned> sleepers_ = 0;
  const void* job_ = nullptr;
  Invoke invoke_ = nullptr;

  alignas(cache_line_bytes) std::atomic<unsigned> joined_ = 0;
  std::atomic<bool> caller_sleeps_ = false;
};

/// The grain at which rows of this width are worth handing to another thread: a few microseconds of work.
constexpr size_t row_grain(size_t width) { return 1 + 16384 / (width + 1); }

}  // namespace engine::cpu
