#include "core/runtime/generation.hpp"

#include "core/runtime/loaded_model.hpp"

namespace engine {

std::string_view name_of(FinishReason reason) {
  return reason == FinishReason::stop ? "stop" : reason == FinishReason::length ? "length" : "cancelled";
}

Generation::Generation(Scheduler& scheduler, const Tokenizer& tokenizer, GenerationRequest request)
    : scheduler_(scheduler),
      tokenizer_(tokenizer),
      decoder_(tokenizer, {.starts_text = request.starts_text}),
      stop_strings_(std::move(request.stop_strings)) {
  const uint32_t context = scheduler.capacity().limits.context;
  require_room_to_answer(request.prompt.size(), context);
  const auto room = static_cast<uint32_t>(context - request.prompt.size());
  bounded_by_context_ = !request.max_tokens || *request.max_tokens > room;
  completion_.prompt_tokens = request.prompt.size();
  id_ = scheduler.add({.prompt = std::move(request.prompt),
                       .max_tokens = bounded_by_context_ ? room : *request.max_tokens,
                       .sampling = std::move(request.sampling),
                       .logprobs = request.logprobs,
                       .filter = std::move(request.filter)});
}

std::string Generation::accept(const Event& event) {
  require_finite(event);
  measure(event);
  if (tokenizer_.is_end(event.token)) return finish(FinishReason::stop);
  completion_.tokens.push_back(event.token);
  std::string text = emit(stop_strings_.push(decoder_.push(event.token)));
  if (stop_strings_.matched()) return text + finish(FinishReason::stop);
  if (!event.last) return text;
  completion_.context_full = bounded_by_context_;
  return text + finish(FinishReason::length);
}

std::string Generation::cancel() { return finished() ? std::string() : finish(FinishReason::cancelled); }

void Generation::measure(const Event& event) {
  const double seconds = stopwatch_.seconds();
  if (completion_.tokens.empty()) {
    first_token_seconds_ = seconds;
    completion_.cached_tokens = event.reused_tokens;
    completion_.prefill_tokens_per_second =
        static_cast<double>(completion_.prompt_tokens - event.reused_tokens) / seconds;
  } else {
    completion_.decode_tokens_per_second =
        static_cast<double>(completion_.tokens.size()) / (seconds - first_token_seconds_);
  }
}

std::string Generation::finish(FinishReason reason) {
  scheduler_.cancel(id_);
  completion_.finish_reason = reason;
  const std::string rest = stop_strings_.push(decoder_.finish());
  return emit(rest + stop_strings_.finish());
}

std::string Generation::emit(std::string text) {
  completion_.text += text;
  return text;
}

Completion generate(Scheduler& scheduler, const Tokenizer& tokenizer, GenerationRequest request,
                    const std::function<bool(std::string_view)>& listen) {
  Generation generation(scheduler, tokenizer, std::move(request));
  while (!generation.finished()) {
    std::string text;
    for (const Event& event : scheduler.advance()) text += generation.accept(event);
    if (!listen(text)) listen(generation.cancel());
  }
  return generation.completion();
}

}  // namespace engine
