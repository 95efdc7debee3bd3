#pragma once

#include <memory>
#include <vector>

#include "core/chat/preparer.hpp"
#include "core/runtime/scheduler.hpp"
#include "core/runtime/stopwatch.hpp"

namespace engine::chat {

/// One request in a scheduler, a sequence for each choice. It turns their events into updates.
class Job {
 public:
  /// Times count from here.
  explicit Job(PreparedRequest request) : request_(std::move(request)) {}

  /// Returns the scheduler's ids, in the order of the choices. The prompt leaves room in the context.
  const std::vector<RequestId>& start(Scheduler& scheduler);

  /// The event is of one of those. A sequence that has finished leaves the scheduler.
  Update accept(Scheduler& scheduler, const Event& event);

  void cancel(Scheduler& scheduler) const;

  uint32_t choices() const { return request_.choices; }
  const std::vector<RequestId>& ids() const { return ids_; }
  const Usage& usage() const { return usage_; }

 private:
  struct Choice {
    OutputParser parser;
    std::shared_ptr<grammar::Matcher> matcher;
    bool finished = false;
  };

  Output output_for(Choice& choice, const Event& event);
  TokenLogprob logprob_of(const Event& event) const;

  PreparedRequest request_;
  Stopwatch stopwatch_;
  std::vector<RequestId> ids_;
  std::vector<Choice> choices_;
  Usage usage_;
};

}  // namespace engine::chat
