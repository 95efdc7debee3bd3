#include "spread.hpp"

#include <algorithm>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace engine::kit {

void spread(size_t count, size_t operations, const std::function<void(size_t, size_t)>& work) {
  constexpr size_t most_threads = 16;
  constexpr size_t operations_a_thread = size_t{1} << 21U;  // some ten times the cost of starting one
  static const size_t cores = std::thread::hardware_concurrency();
  const size_t parts = std::min({most_threads, cores, count, operations / operations_a_thread});
  if (parts <= 1) return work(0, count);

  std::vector<std::exception_ptr> failures(parts);
  const auto run = [&](size_t part) {
    try {
      work(count * part / parts, count * (part + 1) / parts);
    } catch (...) {
      failures[part] = std::current_exception();
    }
  };
  std::vector<std::thread> threads;
  threads.reserve(parts);
  for (size_t part = 1; part < parts; ++part) {
    try {
      threads.emplace_back(run, part);
    } catch (const std::system_error&) {
      run(part);  // the system has no thread to spare
    }
  }
  run(0);
  for (std::thread& thread : threads) thread.join();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace engine::kit
