#pragma once

#include <deque>
#include <engine/kit/backend.hpp>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "core/runtime/capacity.hpp"
#include "core/runtime/page_pool.hpp"
#include "core/runtime/prefix_cache.hpp"
#include "core/runtime/sampler.hpp"

namespace engine {

using RequestId = uint64_t;

struct Request {
  std::vector<Token> prompt;
  uint32_t max_tokens = 1;
  SamplingSettings sampling = {};
  /// Generates nothing, and gives the logits that follow each token of the prompt from this index on.
  std::optional<uint32_t> score_from = {};
  uint32_t tokens_per_step = std::numeric_limits<uint32_t>::max();
  bool use_prefix_cache = true;
};

/// What followed one token of a request.
struct Event {
  RequestId request = 0;
  uint32_t index = 0;                  ///< of that token
  Token token = 0;                     ///< the next one, if the request generates
  std::span<const float> logits = {};  ///< if the request scores
  uint32_t reused_tokens = 0;          ///< of the prompt, that came from the prefix cache
  bool non_finite = false;             ///< the logits were NaN or infinite, which ends the request
  bool last = false;
};

/// Packs requests into ragged steps, prefill and decode together, in order of arrival. A request runs once it has pages
/// for all its tokens. It takes free ones, then those of the prefix cache, then those at the end of the youngest
/// request, which computes them again later; so the oldest request can always go on.
///
/// Where the device samples, the next step is queued before this one's tokens are known. Not thread-safe. After an
/// exception from the executor it can only be destroyed.
class Scheduler {
 public:
  /// Reserves the executor's state. The executor outlives the scheduler.
  Scheduler(kit::Executor& executor, const Capacity& capacity);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  /// Throws bad_input if the request is empty, does not fit the context or has a token outside the vocabulary.
  RequestId add(Request request);

  /// Ends a request, if it has not ended, and keeps what it computed. Later calls of `advance` say nothing of it.
  void cancel(RequestId id);

  /// Whether there is a request, or a step to wait for.
  bool busy() const { return !jobs_.empty() || !flights_.empty(); }

  /// Queues what steps it can and waits for the oldest. The events are valid until the next call.
  std::span<const Event> advance();

  void clear_prefix_cache();
  size_t free_pages() const { return pool_.free_pages(); }
  const Capacity& capacity() const { return capacity_; }

 private:
  struct Job {
    Request request;  // its prompt grows by each token that comes back
    Sampler sampler;
    PageTable table;
    uint32_t next_wanted;  // the tokens [next_wanted, end_wanted) have yet to be asked for their logits
    uint32_t end_wanted;
    uint32_t submitted = 0;  // tokens that are in its pages once the steps in flight have run
    uint32_t reused = 0;
    uint32_t latest_row = 0;  // among the wanted rows of the last step that it was in
    bool started = false;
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

  void check(const Request& request) const;
  bool submit_step();
  bool must_wait_for_tokens(Jobs::iterator end);
  void reuse_prefix(Job& job);
  bool secure_pages(Job& job);
  bool reclaim_for(const Job& job);
  void append_to_step(RequestId id, Job& job, Flight& flight);
  void request_device_sampling(const Flight& flight, bool is_fed);
  void collect_step();
  void retire(Jobs::iterator entry);

  kit::Executor& executor_;
  Capacity capacity_;
  PagePool pool_;
  PrefixCache prefix_cache_;
  Jobs jobs_;
  RequestId next_id_ = 0;
  std::deque<Flight> flights_;

  kit::Step step_;
  std::vector<Token> step_tokens_;
  std::vector<int32_t> step_positions_;
  std::vector<float> logits_;
  std::vector<Event> events_;
};

/// Throws if the event reports logits that are not finite.
void require_finite(const Event& event);

}  // namespace engine
