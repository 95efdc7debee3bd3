#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace engine::platform {

/// Runs items 0 to count - 1 on up to `threads` threads, each through the callable that `make_worker` gives it. The
/// first exception stops the rest and is rethrown.
template <typename MakeWorker>
void for_each_in_parallel(size_t count, size_t threads, const MakeWorker& make_worker) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    try {
      auto worker = make_worker();
      for (size_t item = next++; item < count; item = next++) worker(item);
    } catch (...) {
      next = count;
      throw;
    }
  };
  threads = std::min({threads, count, size_t{std::max(1U, std::thread::hardware_concurrency())}});
  std::vector<std::future<void>> others;
  // Deferred only if no thread can be had, and then it finds nothing left to do.
  for (size_t i = 1; i < threads; ++i) others.push_back(std::async(std::launch::async | std::launch::deferred, work));
  if (count > 0) work();
  for (auto& other : others) other.get();
}

}  // namespace engine::platform
