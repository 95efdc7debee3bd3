#include "core/chat/worker.hpp"

#include <utility>

#include "core/backends/ranking.hpp"
#include "core/base/log.hpp"

namespace engine::chat {

Worker::Worker(std::unique_ptr<LoadedModel> model, size_t queue)
    : model_(std::move(model)),
      max_sequences_(model_->scheduler().capacity().limits.counts.sequences + queue),
      statistics_{model_->scheduler().statistics()},
      thread_([this] { run(); }) {}

Worker::~Worker() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

Worker::Ticket Worker::submit(PreparedRequest request, Listener listener) {
  require_room_to_answer(request.prompt.size(), model_->context());
  if (request.choices > max_sequences_) bad_input("this server takes at most {} choices", max_sequences_);
  return enqueue({.job = std::make_unique<Job>(std::move(request)), .listener = std::move(listener)});
}

Worker::Ticket Worker::submit(Task task) { return enqueue({.task = std::move(task)}); }

Worker::Ticket Worker::enqueue(Entry entry) {
  const std::scoped_lock lock(mutex_);
  if (!statistics_.failure.empty()) throw Unavailable(statistics_.failure, true);
  if (statistics_.sequences + entry.sequences() > max_sequences_) {
    throw Unavailable(format("the queue is full, with {} sequences; try again shortly", statistics_.sequences), false);
  }
  statistics_.sequences += entry.sequences();
  arrivals_.emplace(next_ticket_, std::move(entry));
  wake_.notify_one();
  return next_ticket_++;
}

void Worker::cancel(Ticket ticket) {
  const std::scoped_lock lock(mutex_);
  if (statistics_.failure.empty()) cancellations_.push_back(ticket);
  wake_.notify_one();
}

Worker::Statistics Worker::statistics() const {
  const std::scoped_lock lock(mutex_);
  return statistics_;
}

void Worker::run() {
  try {
    while (take_orders()) {
      if (!entries_.empty() && entries_.begin()->second.task) {
        run_task(entries_.begin()->first);
      } else if (model_->scheduler().busy()) {
        step();
      }
    }
  } catch (const kit::Error& error) {
    lose(backends::as_sentences(error.problem()));
  } catch (const std::exception& error) {
    lose(error.what());
  }
}

// Sleeps until there is something to do. Returns false when it is time to stop.
bool Worker::take_orders() {
  Scheduler& scheduler = model_->scheduler();
  const auto pages_and_queue = scheduler.statistics();
  std::unique_lock lock(mutex_);
  statistics_.scheduler = pages_and_queue;
  wake_.wait(lock, [&] {
    return stopping_ || scheduler.busy() || !entries_.empty() || !arrivals_.empty() || !cancellations_.empty();
  });
  if (stopping_) return false;
  const Ticket first_arrival = arrivals_.empty() ? next_ticket_ : arrivals_.begin()->first;
  entries_.merge(arrivals_);
  const std::vector<Ticket> cancellations = std::exchange(cancellations_, {});
  for (const Ticket ticket : cancellations) statistics_.cancelled += entries_.count(ticket);
  lock.unlock();

  for (const Ticket ticket : cancellations) {
    if (entries_.contains(ticket)) remove(ticket);
  }
  for (auto entry = entries_.lower_bound(first_arrival); entry != entries_.end(); ++entry) {
    if (!entry->second.job) continue;
    for (const RequestId id : entry->second.job->start(scheduler)) owners_[id] = entry->first;
  }
  return true;
}

void Worker::step() {
  Scheduler& scheduler = model_->scheduler();
  for (const Event& event : scheduler.advance()) {
    const auto owner = owners_.find(event.request);
    if (owner == owners_.end()) continue;  // another of its choices failed in this step
    const Entry& entry = entries_.at(owner->second);
    const Update update = entry.job->accept(scheduler, event);
    {
      const std::scoped_lock lock(mutex_);
      ++statistics_.generated_tokens;
      if (update.usage.generated_tokens == 1) {
        statistics_.prompt_tokens += update.usage.prompt_tokens;
        statistics_.cached_tokens += update.usage.cached_tokens;
      }
    }
    tell(owner->second, update);
  }
}

void Worker::tell(Ticket ticket, const Update& update) {
  // A client that hears of the end may ask again at once, and must find its place free.
  Entry ended = update.last ? remove(ticket) : Entry();
  try {
    (update.last ? ended : entries_.at(ticket)).listener(update);
  } catch (const std::bad_alloc&) {
    if (!update.last) ended = remove(ticket);
    ended.listener({.last = true, .failure = Failure{.message = "out of memory", .lacks_memory = true}});
  }
}

void Worker::run_task(Ticket ticket) {
  entries_.at(ticket).task(model_.get(), {});
  remove(ticket);
}

Worker::Entry Worker::remove(Ticket ticket) {
  Entry entry = std::move(entries_.extract(ticket).mapped());
  if (entry.job) {
    entry.job->cancel(model_->scheduler());
    for (const RequestId id : entry.job->ids()) owners_.erase(id);
  }
  const std::scoped_lock lock(mutex_);
  statistics_.sequences -= entry.sequences();
  return entry;
}

// After an exception the scheduler can only be destroyed, so this thread ends.
void Worker::lose(const std::string& failure) {
  const std::string message =
      format("the model on {} has failed, and needs a restart: {}", model_->device().id(), failure);
  log::write(log::Level::error, message);
  {
    const std::scoped_lock lock(mutex_);
    statistics_.failure = message;
    statistics_.sequences = 0;
    entries_.merge(arrivals_);
  }
  for (const auto& [ticket, entry] : std::exchange(entries_, {})) {
    entry.task ? entry.task(nullptr, message) : entry.listener({.last = true, .failure = Failure{message, true}});
  }
}

}  // namespace engine::chat
