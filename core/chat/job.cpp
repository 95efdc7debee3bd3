#include "core/chat/job.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace engine::chat {

const std::vector<RequestId>& Job::start(Scheduler& scheduler) {
  usage_.prompt_tokens = request_.prompt.size();
  const auto room = static_cast<uint32_t>(scheduler.capacity().limits.context - request_.prompt.size());
  for (uint32_t index = 0; index < request_.choices; ++index) {
    choices_.push_back({OutputParser(request_.shape), request_.make_matcher()});
    engine::Request sequence{.prompt = request_.prompt,
                             .max_tokens = std::min(request_.max_tokens.value_or(room), room),
                             .sampling = request_.sampling};
    sequence.sampling.seed += index;
    sequence.logprobs = request_.logprobs;
    sequence.filter = choices_.back().matcher;
    ids_.push_back(scheduler.add(std::move(sequence)));
  }
  return ids_;
}

Update Job::accept(Scheduler& scheduler, const Event& event) {
  Update update{.choice = static_cast<uint32_t>(std::ranges::find(ids_, event.request) - ids_.begin())};
  usage_.seconds = stopwatch_.seconds();
  if (usage_.generated_tokens++ == 0) {
    usage_.cached_tokens = event.reused_tokens;
    usage_.first_token_seconds = usage_.seconds;
  }
  Choice& choice = choices_[update.choice];
  try {
    update.output = output_for(choice, event);
    update.sample = {.token = static_cast<uint32_t>(event.token), .logprob = event.logprob, .top = event.top};
  } catch (const Error& error) {
    update.failure = {.message = error.what(), .is_bad_input = error.fault() == Fault::input};
    cancel(scheduler);
  }
  choice.finished = update.output.finish.has_value();
  if (choice.finished) scheduler.cancel(event.request);
  update.usage = usage_;
  update.last = update.failure || std::ranges::all_of(choices_, &Choice::finished);
  return update;
}

void Job::cancel(Scheduler& scheduler) const {
  for (const RequestId id : ids_) scheduler.cancel(id);
}

Output Job::output_for(Choice& choice, const Event& event) {
  require_finite(event);
  if (!request_.ignores_end_tokens && request_.shape->format.tokenizer.is_end(event.token)) {
    if (choice.matcher) choice.matcher->require_complete();
    return choice.parser.finish(Finish::end);
  }
  const bool was_reasoning = choice.parser.in_reasoning();
  Output output = choice.parser.push(event.token);
  if (was_reasoning || choice.parser.in_reasoning()) ++usage_.reasoning_tokens;
  if (event.last && !output.finish) {
    Output rest = choice.parser.finish(Finish::length);
    rest.pieces.insert(rest.pieces.begin(), output.pieces.begin(), output.pieces.end());
    output = std::move(rest);
  }
  if (request_.logprobs) output.logprobs.push_back(logprob_of(event));
  return output;
}

TokenLogprob Job::logprob_of(const Event& event) const {
  const Tokenizer& tokenizer = request_.shape->format.tokenizer;
  TokenLogprob chosen{std::string(tokenizer.bytes(event.token)), event.logprob};
  for (const auto& [token, logprob] : event.top) {
    chosen.likeliest.push_back({std::string(tokenizer.bytes(static_cast<Token>(token))), logprob});
  }
  return chosen;
}

}  // namespace engine::chat
