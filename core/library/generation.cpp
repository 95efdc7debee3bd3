// Carries a request's updates from the model's thread to whichever thread asks for them.
#include <chrono>
#include <condition_variable>
#include <deque>

#include "core/library/llm.hpp"
#include "core/library/request.hpp"
#include "core/runtime/embedding.hpp"

namespace engine::library {
namespace {

const char* name_of(chat::Finish finish) {
  return finish == chat::Finish::length ? "length" : finish == chat::Finish::tool_calls ? "tool_calls" : "stop";
}

int32_t kind_of(const chat::Piece& piece) {
  using Kind = chat::Piece::Kind;
  return piece.kind == Kind::answer ? ENGINE_EVENT_TEXT
         : piece.kind == Kind::call ? ENGINE_EVENT_TOOL_CALL
                                    : ENGINE_EVENT_REASONING;
}

class Mailbox {
 public:
  void post(const chat::Update& update) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    if (!update.failure)
      letters_.push_back({.kind = ENGINE_EVENT_TOKEN, .usage = update.usage, .sample = update.sample});
    for (const chat::Piece& piece : update.output.pieces) letters_.push_back({kind_of(piece), piece, update.usage});
    closed_ = update.last;
    if (closed_) {
      const char* reason = name_of(update.output.finish.value_or(chat::Finish::end));
      letters_.push_back({ENGINE_EVENT_END, {}, update.usage, reason, update.failure});
    }
    arrival_.notify_all();
  }

  void cancel() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    cancelled_ = true;
    arrival_.notify_all();
  }

  const EngineEvent* next(int32_t milliseconds) {
    std::unique_lock lock(mutex_);
    const auto has_news = [&] { return closed_ || !letters_.empty(); };
    if (milliseconds < 0) arrival_.wait(lock, has_news);
    if (!arrival_.wait_for(lock, std::chrono::milliseconds(std::max(milliseconds, 0)), has_news)) return nullptr;
    if (current_.kind != ENGINE_EVENT_END) advance();
    if (const auto& failure = current_.failure) {
      if (failure->model_lost) throw chat::Unavailable(failure->message, true);
      fail("{}", failure->message);
    }
    return &event_;
  }

 private:
  struct Letter {
    int32_t kind = ENGINE_EVENT_TEXT;
    chat::Piece piece = {};
    chat::Usage usage = {};
    const char* finish_reason = nullptr;
    std::optional<chat::Failure> failure = {};
    kit::Sample sample = {};
  };

  void advance() {
    if (cancelled_) {
      current_ = {ENGINE_EVENT_END, {}, letters_.empty() ? current_.usage : letters_.back().usage, "cancelled"};
      letters_.clear();
    } else {
      current_ = std::move(letters_.front());
      letters_.pop_front();
    }
    const chat::Piece& piece = current_.piece;
    call_ = {sizeof call_, piece.call.id.c_str(), piece.call.name.c_str(), piece.call.arguments.c_str()};
    likeliest_.clear();
    for (const auto& [token, logprob] : current_.sample.top) {
      likeliest_.push_back({sizeof(EngineLogprob), static_cast<int32_t>(token), logprob});
    }
    event_ = {.size = sizeof event_,
              .kind = current_.kind,
              .text = piece.text.c_str(),
              .text_bytes = piece.text.size(),
              .call = piece.kind == chat::Piece::Kind::call ? &call_ : nullptr,
              .finish_reason = current_.finish_reason,
              .prompt_tokens = current_.usage.prompt_tokens,
              .cached_tokens = current_.usage.cached_tokens,
              .generated_tokens = current_.usage.generated_tokens,
              .token = static_cast<int32_t>(current_.sample.token),
              .logprob = current_.sample.logprob,
              .likeliest = kit::array_of(likeliest_)};
  }

  std::mutex mutex_;
  std::condition_variable arrival_;
  std::deque<Letter> letters_;
  bool closed_ = false;  // no more letters will come
  bool cancelled_ = false;

  Letter current_;  // the views point into it
  EngineToolCall call_{};
  std::vector<EngineLogprob> likeliest_;
  EngineEvent event_{};
};

}  // namespace
}  // namespace engine::library

using namespace engine;
using namespace engine::library;

// The model's thread holds only the mailbox: it could not end itself as the worker's last owner.
struct EngineGeneration {
  std::shared_ptr<chat::Worker> worker;
  std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();
  chat::Worker::Ticket ticket = 0;
};

EngineStatus engine_generate(EngineLlm* llm, const EngineRequest* request, const EngineArray* settings,
                             EngineGeneration** generation, EngineError* error) {
  return produce(generation, error, [&] {
    require_task(required(llm, "the model").worker->model().network(), Task::generate);
    chat::Request own = read_request(request, settings);
    chat::fill_gaps(own.sampling, llm->configured_sampling);
    auto made = std::make_unique<EngineGeneration>(EngineGeneration{llm->worker});
    made->ticket = llm->worker->submit(
        llm->preparer->prepare(own), [mailbox = made->mailbox](const chat::Update& update) { mailbox->post(update); });
    return made.release();
  });
}

EngineStatus engine_generation_next(EngineGeneration* generation, int32_t milliseconds, const EngineEvent** event,
                                    EngineError* error) {
  return produce(event, error, [&] { return required(generation, "the generation").mailbox->next(milliseconds); });
}

void engine_generation_cancel(EngineGeneration* generation) {
  if (generation == nullptr) return;
  guard(nullptr, [&] {
    generation->mailbox->cancel();
    generation->worker->cancel(generation->ticket);
  });
}

void engine_generation_free(EngineGeneration* generation) {
  engine_generation_cancel(generation);
  dispose(generation);
}
