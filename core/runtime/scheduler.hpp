#pragma once

#include <deque>
#include <engine/kit/backend.hpp>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "core/runtime/prefix_cache.hpp"
#include "core/runtime/request.hpp"

namespace engine {

struct SchedulerStatistics {
  size_t running = 0;
  size_t waiting = 0;  ///< for a place in the batch, for pages, or for another request to compute their prefix
  size_t pages = 0;    ///< these three over all pools
  size_t free_pages = 0;
  size_t cached_pages = 0;  ///< held by the prefix cache alone
  size_t slots = 0;
  size_t free_slots = 0;
  uint64_t preemptions = 0;  ///< times that a running request was stopped to make room for an older one
};

/// Packs requests into ragged steps, prefill and decode together, in order of arrival. A request starts from the
/// longest prefix that a finished or running one has computed, and runs once it has pages for all its tokens. It takes
/// free ones, then spare ones, then those of the prefix cache, then those at the end of the youngest request, which
/// computes them again later; so the oldest request can always go on.
///
/// Where the device samples, the next step is queued before this one's tokens are known. Not thread-safe. After an
/// exception from the executor it can only be destroyed.
class Scheduler {
 public:
  /// Reserves the executor's state. The executor outlives the scheduler.
  Scheduler(kit::Executor& executor, const Capacity& capacity);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  /// Throws as check_request does.
  RequestId add(Request request);

  /// Ends a request, if it has not ended. Its place in the batch is free at once, and what it computed passes to the
  /// prefix cache, which yields to any request. Later calls of `advance` say nothing of it.
  void cancel(RequestId id);

  /// Whether there is a request, or a step to wait for.
  bool busy() const { return !jobs_.empty() || !flights_.empty(); }

  /// Queues what steps it can and waits for the oldest. The events are valid until the next call.
  std::span<const Event> advance();

  void clear_prefix_cache();
  SchedulerStatistics statistics() const;
  const Capacity& capacity() const { return capacity_; }

 private:
  /// An older request that is about to compute a prefix of this one.
  struct Leader {
    RequestId request;
    uint32_t tokens;
  };

  struct Job {
    Request request;  // its prompt grows by each token that comes back
    Sampler sampler;
    SequenceState state;
    uint32_t next_wanted;  // the tokens [next_wanted, end_wanted) have yet to be asked for their logits
    uint32_t end_wanted;
    std::optional<uint32_t> reused = {};  // known from its first step on
    std::optional<Leader> leader = {};
    uint32_t latest_row = 0;  // among the wanted rows of the last step that it was in
    bool has_sought_prefix = false;
    bool running = false;
    bool can_be_fed = false;

    bool scores() const { return request.score_from.has_value(); }
    bool has_work() const { return next_wanted < end_wanted; }
    bool awaits_token() const { return has_work() && next_wanted == request.prompt.size(); }
    /// The tokens that can be submitted, with the one that is still being sampled.
    uint32_t length() const { return scores() ? end_wanted : next_wanted + 1; }
  };

  struct Row {
    RequestId request;
    uint32_t index;
  };

  struct Flight {
    std::vector<Row> rows;
    bool sampled_on_device = false;
  };

  using Jobs = std::map<RequestId, Job>;

  bool submit_step();
  bool must_wait_for_tokens();
  void seek_prefix(Jobs::iterator entry);
  uint32_t chunk_of(const Job& job) const;
  bool reclaim(size_t pool, const Job& needy);
  void append_to_step(Jobs::iterator entry, uint32_t count, Flight& flight);
  void request_device_sampling(const Flight& flight, bool is_fed);
  void collect_step();
  void retire(Jobs::iterator entry);

  kit::Executor& executor_;
  Capacity capacity_;
  StatePools pools_;
  PrefixCache prefix_cache_;
  Jobs jobs_;
  RequestId next_id_ = 0;
  std::deque<Flight> flights_;
  uint64_t preemptions_ = 0;

  std::vector<Jobs::iterator> batch_;  // the oldest jobs, which alone hold state
  kit::Step step_;
  std::vector<Token> step_tokens_;
  std::vector<int32_t> step_positions_;
  std::vector<int32_t> step_token_types_;
  std::vector<float> logits_;
  std::vector<Event> events_;
};

}  // namespace engine
