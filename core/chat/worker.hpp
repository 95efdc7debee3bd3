#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "core/base/error.hpp"
#include "core/chat/job.hpp"
#include "core/runtime/loaded_model.hpp"

namespace engine::chat {

/// A model cannot take a request: not now, or never again if it is lost.
class Unavailable : public Error {
 public:
  Unavailable(const std::string& message, bool lost) : Error(Fault::runtime, message), lost_(lost) {}
  bool lost() const { return lost_; }

 private:
  bool lost_;
};

/// Runs one model on a thread of its own, and takes requests from any other.
class Worker {
 public:
  using Ticket = uint64_t;
  /// Both run on the model's thread, so they must be quick, apart from the model's own work.
  using Listener = std::function<void(const Update&)>;
  /// Gets null, and why, if the model is lost. That is so once a task throws, and it is then called again.
  using Task = std::function<void(LoadedModel* model, const std::string& failure)>;

  struct Statistics {
    SchedulerStatistics scheduler = {};
    size_t sequences = 0;  ///< that were taken and have not ended
    uint64_t cancelled = 0;
    uint64_t prompt_tokens = 0;
    uint64_t cached_tokens = 0;
    uint64_t generated_tokens = 0;
    std::string failure = {};  ///< why the model is lost, if it is
  };

  /// `queue` bounds the sequences that wait beyond those that can run.
  Worker(std::unique_ptr<LoadedModel> model, size_t queue);
  /// Drops the requests that have not ended.
  ~Worker();

  /// Only for what never changes.
  const LoadedModel& model() const { return *model_; }

  /// Throws Unavailable, or bad_input if the prompt leaves no room in the context.
  Ticket submit(PreparedRequest request, Listener listener);
  /// For a model that does not generate. Throws Unavailable.
  Ticket submit(Task task);

  /// Frees the request's sequences before the next step. An update may still be on its way.
  void cancel(Ticket ticket);

  Statistics statistics() const;

 private:
  struct Entry {
    std::unique_ptr<Job> job;
    Listener listener;
    Task task;

    size_t sequences() const { return job ? job->choices() : 1; }
  };

  Ticket enqueue(Entry entry);
  void run();
  bool take_orders();
  void step();
  void tell(Ticket ticket, const Update& update);
  void run_task(Ticket ticket);
  Entry remove(Ticket ticket);
  void lose(const std::string& failure);

  std::unique_ptr<LoadedModel> model_;
  size_t max_sequences_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::map<Ticket, Entry> arrivals_;
  std::vector<Ticket> cancellations_;
  Ticket next_ticket_ = 0;
  bool stopping_ = false;
  Statistics statistics_;

  // Only the model's thread touches these.
  std::map<Ticket, Entry> entries_;
  std::map<RequestId, Ticket> owners_;

  std::thread thread_;
};

}  // namespace engine::chat
