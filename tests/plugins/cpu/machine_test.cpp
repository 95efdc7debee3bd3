#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <engine/kit/error.hpp>
#include <fstream>

#include "system.hpp"
#include "tests/support/files.hpp"
#include "thread_pool.hpp"
#include "tiers.hpp"

namespace engine::cpu {
namespace {

using testing::TemporaryFolder;

TEST(CoreQuota, IsTheTightestOfTheGroupAndItsAncestorsRoundedUp) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/slice/service/worker\n");
  root.write("sys/fs/cgroup/slice/service/worker/cpu.max", "max 100000\n");
  EXPECT_EQ(core_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/slice/service/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/slice/cpu.max", "250000 100000\n");
  EXPECT_EQ(core_quota(root.path()), 3U);
}

TEST(CoreQuota, IsFoundInAVersionOneContainerThatSeesOnlyItsOwnGroup) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(core_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(core_quota(root.path()), 1U);
  EXPECT_EQ(usable_cores(root.path()), 1U);
}

TEST(UsableCores, CountsTheHardwareThreadsOfACoreOnce) {
  const TemporaryFolder root;
  if (usable_cores(root.path()) < 2) GTEST_SKIP() << "this process may use only one processor";
  for (long processor = 0; processor < sysconf(_SC_NPROCESSORS_CONF); ++processor) {
    root.write("sys/devices/system/cpu/cpu" + std::to_string(processor) + "/topology/thread_siblings_list", "0-1023\n");
  }
  EXPECT_EQ(usable_cores(root.path()), 1U);
}

TEST(MemoryAmounts, RespectControlGroupsAndCountFilePagesAsAvailable) {
  const TemporaryFolder root;
  const auto amounts = [&] {
    const MemoryAmounts memory = memory_amounts(root.path());
    return std::pair<int, int>(memory.total, memory.available);
  };
  root.write("proc/meminfo", "MemTotal:  1000 kB\nMemFree: 1 kB\nMemAvailable:  500 kB\n");
  EXPECT_EQ(amounts(), std::pair(1024000, 512000));

  root.write("proc/self/cgroup", "0::/job\n");
  root.write("sys/fs/cgroup/job/memory.max", "9000\n");
  root.write("sys/fs/cgroup/job/memory.current", "7000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 4000\ninactive_file 2000\nactive_file 1000\n");
  EXPECT_EQ(amounts(), std::pair(9000, 5000));

  root.write("proc/self/cgroup", "3:memory:/job\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "8000\n");
  root.write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "7000\n");
  root.write("sys/fs/cgroup/memory/job/memory.stat", "total_inactive_file 500\n");
  EXPECT_EQ(amounts(), std::pair(8000, 1500));
}

TEST(Memory, TooMuchIsAnErrorThatSaysWhatFor) {
  try {
    const Memory memory(size_t{1} << 60, "the weights");
    FAIL();
  } catch (const kit::Error& error) {
    EXPECT_EQ(error.problem().reason, ENGINE_REASON_OUT_OF_MEMORY);
    EXPECT_TRUE(error.problem().message.ends_with("for the weights"));
  }
}

TEST(ChooseTier, TakesTheFastestThatRunsAndRefusesOneThatCannot) {
  const std::vector<Tier> tiers = {{"portable"}, {"avx2"}, {"avx512", nullptr, "AVX-512 VNNI"}};
  const auto outcome = [&](const std::optional<std::string>& name) {
    try {
      return choose_tier(tiers, name).name;
    } catch (const kit::Error& error) {
      return error.problem().reason + ": " + error.problem().message;
    }
  };
  EXPECT_EQ(outcome(std::nullopt), "avx2");
  EXPECT_EQ(outcome("portable"), "portable");
  EXPECT_EQ(outcome("avx512"), "invalid_option: tier avx512 cannot run: this machine lacks AVX-512 VNNI");
  EXPECT_EQ(outcome("sse"), "invalid_option: there is no tier 'sse'");
}

TEST(ThreadPool, RunsEveryJobOnceWhetherItsThreadsSpinOrSleep) {
  ThreadPool pool(4);
  for (size_t round = 0; round < 400; ++round) {
    if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    std::vector<int> runs(round % 37);
    pool.run(runs.size(), 1 + round % 3, [&](size_t index, unsigned thread) { runs[index] += thread < 4 ? 1 : 9; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

/// A thread that spins or yields is in the state R, even while it waits for a core.
bool is_asleep(pid_t thread) {
  std::ifstream file("/proc/self/task/" + std::to_string(thread) + "/stat");
  std::string line;
  std::getline(file, line);
  return line.find(") S ") != std::string::npos;
}

TEST(ThreadPool, SleepsWhenIdle) {
  constexpr unsigned threads = 4;
  ThreadPool pool(threads);
  std::vector<pid_t> identifiers(threads);
  std::atomic<unsigned> arrived = 0;
  pool.run(threads, [&](size_t /*index*/, unsigned thread) {  // each thread is held until all have a job
    identifiers[thread] = gettid();
    ++arrived;
    while (arrived < threads) std::this_thread::yield();
  });

  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!std::all_of(identifiers.begin() + 1, identifiers.end(), is_asleep)) {
    ASSERT_TRUE(std::chrono::steady_clock::now() < deadline) << "a worker still runs with nothing to do";
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST(ThreadPool, HandsAWorkersExceptionToTheCallerAndCarriesOn) {
  ThreadPool pool(2);
  std::atomic<bool> worker_began = false;
  const auto job = [&](size_t /*index*/, unsigned thread) {
    if (thread != 0) {
      worker_began = true;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));  // the caller falls asleep too
      throw std::range_error("from a worker");
    }
    while (!worker_began) std::this_thread::yield();
  };
  EXPECT_THROW(pool.run(2, job), std::range_error);

  std::atomic<size_t> sum = 0;
  pool.run(10, [&](size_t index, unsigned /*thread*/) { sum += index; });
  EXPECT_EQ(sum, 45U);
}

}  // namespace
}  // namespace engine::cpu
