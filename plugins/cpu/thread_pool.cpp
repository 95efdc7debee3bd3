#include "thread_pool.hpp"

#include <chrono>
#include <engine/kit/error.hpp>
#include <utility>

namespace engine::cpu {
namespace {

/// Longer than the gaps within a step, and than waking a sleeping thread takes.
constexpr std::chrono::microseconds spin_time(300);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Whether the condition came true in time.
template <typename Condition>
bool spin_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  do {
    for (int i = 0; i < 64; ++i) {
      if (condition()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

ThreadPool::ThreadPool(unsigned threads) : shares_(threads) {
  try {
    for (unsigned thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::exception& error) {
    stop();
    throw kit::Error("threads_unavailable", "cannot start " + std::to_string(threads) + " threads: " + error.what(),
                     "Ask for fewer with --threads.");
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run_round(size_t count, const void* job, Invoke invoke) {
  if (count <= 1 || workers_.empty()) {
    for (size_t index = 0; index < count; ++index) invoke(job, index, 0);
    return;
  }
  job_ = job;
  invoke_ = invoke;
  for (size_t thread = 0; thread < size(); ++thread) {
    shares_[thread].next.store(divide_up(count * thread, size()), std::memory_order_relaxed);
    shares_[thread].end = divide_up(count * (thread + 1), size());
  }
  ++round_;
  if (sleepers_ != 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  take_jobs(0);
  ++round_;

  const auto finished = [this] { return joined_ == 0; };
  if (!spin_until(finished)) {
    std::unique_lock lock(mutex_);
    caller_sleeps_ = true;
    finished_.wait(lock, finished);
    caller_sleeps_ = false;
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::take_jobs(unsigned thread) {
  try {
    for (unsigned step = 0; step < size(); ++step) {
      Share& share = shares_[(thread + step) % size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const size_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end) invoke_(job_, index, thread);
      }
    }
  } catch (...) {
    for (Share& share : shares_) share.next = share.end;
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
  }
}

uint64_t ThreadPool::await_round(uint64_t last) {
  uint64_t round = last;
  const auto changed = [&] { return (round = round_) != last || stopping_; };
  if (!spin_until(changed)) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, changed);
    --sleepers_;
  }
  return round;
}

void ThreadPool::serve(unsigned thread) {
  for (uint64_t round = await_round(0); !stopping_; round = await_round(round)) {
    if (round % 2 == 0) continue;
    // The caller closes a round before it counts those who joined, so either it waits for us or we see it closed.
    ++joined_;
    if (round_ == round) take_jobs(thread);
    if (--joined_ == 0 && caller_sleeps_) {
      const std::lock_guard lock(mutex_);
      finished_.notify_one();
    }
  }
}

}  // namespace engine::cpu
