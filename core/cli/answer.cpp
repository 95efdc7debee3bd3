#include "core/cli/answer.hpp"

#include "core/base/log.hpp"
#include "core/cli/model_loading.hpp"
#include "core/cli/terminal.hpp"
#include "core/os/interrupt.hpp"

namespace engine::cli {
namespace {

Json sampling_json(const SamplingSettings& sampling) {
  return Json::object()
      .set("temperature", sampling.temperature)
      .set("top_k", sampling.top_k)
      .set("top_p", sampling.top_p)
      .set("min_p", sampling.min_p)
      .set("repetition_penalty", sampling.repetition_penalty)
      .set("frequency_penalty", sampling.frequency_penalty)
      .set("presence_penalty", sampling.presence_penalty);
}

Json completion_json(const LoadedModel& model, const SamplingSettings& sampling, const Completion& completion) {
  return result_json(model)
      .set("text", completion.text)
      .set("tokens", completion.tokens)
      .set("finish_reason", name_of(*completion.finish_reason))
      .set("context_full", completion.context_full)
      .set("prompt_tokens", completion.prompt_tokens)
      .set("cached_tokens", completion.cached_tokens)
      .set("generated_tokens", completion.tokens.size())
      .set("prefill_tokens_per_second", completion.prefill_tokens_per_second)
      .set("decode_tokens_per_second", completion.decode_tokens_per_second)
      .set("seed", sampling.seed)
      .set("sampling", sampling_json(sampling));
}

std::string at_speed(std::optional<double> speed) {
  return speed ? format(" at {:.{}f} tokens/s", *speed, *speed < 100 ? 1 : 0) : "";
}

std::string closing_line(const LoadedModel& model, const Completion& completion) {
  const std::string cached = completion.cached_tokens > 0 ? format(" ({} cached)", completion.cached_tokens) : "";
  const char* ending = completion.finish_reason == FinishReason::cancelled ? ", interrupted"
                       : completion.finish_reason == FinishReason::length  ? ", cut at the limit"
                                                                           : "";
  return format("{}: {} prompt tokens{}{}, {} generated{}{}", describe_model(model), completion.prompt_tokens, cached,
                at_speed(completion.prefill_tokens_per_second), completion.tokens.size(),
                at_speed(completion.decode_tokens_per_second), ending);
}

struct Answer {
  Completion completion;
  std::string reasoning = {};
};

Answer generate_plainly(LoadedModel& model, const GenerationRequest& request, bool shows) {
  return {generate(model.scheduler(), model.tokenizer(), request, [&](std::string_view text) {
    if (shows && !text.empty()) print_untrusted(text);
    return !os::take_interrupt();
  })};
}

Answer generate_with_reasoning(LoadedModel& model, GenerationRequest request, chat::OutputParser parser, bool shows) {
  request.stop_strings.clear();  // they apply to the answer alone, so they are the parser's
  Generation generation(model.scheduler(), model.tokenizer(), std::move(request));
  std::string reasoning;
  std::string text;
  bool stopped = false;
  const bool shows_reasoning = shows && log::enabled(log::Level::info);
  const auto take = [&](const chat::Output& output) {
    const std::string thought = text_of(output, chat::Piece::Kind::reasoning);
    const std::string said = text_of(output, chat::Piece::Kind::answer);
    reasoning += thought;
    const char* gap = !reasoning.empty() && text.empty() && !said.empty() ? "\n\n" : "";
    if (shows_reasoning && !thought.empty()) print_aside(Palette(os::Stream::error).dim(printable(thought)));
    if (shows_reasoning) print_aside(gap);
    if (shows && !said.empty()) print_untrusted(said);
    text += said;
    stopped = output.finish.has_value();
  };
  while (!generation.finished()) {
    for (const Event& event : model.scheduler().advance()) {
      generation.accept(event);
      if (!model.tokenizer().is_end(event.token)) take(parser.push(event.token));
    }
    if (stopped || os::take_interrupt()) generation.cancel();
  }
  Completion completion = generation.completion();
  if (stopped) {
    completion.finish_reason = FinishReason::stop;
  } else {
    take(parser.finish(chat::Finish::end));
  }
  completion.text = std::move(text);
  return {std::move(completion), std::move(reasoning)};
}

}  // namespace

Completion print_answer(LoadedModel& model, const chat::PreparedRequest& prepared, bool as_json) {
  const std::shared_ptr<grammar::Matcher> matcher = prepared.make_matcher();
  GenerationRequest request{.prompt = prepared.prompt,
                            .max_tokens = prepared.max_tokens,
                            .sampling = prepared.sampling,
                            .stop_strings = prepared.shape->stop_strings,
                            .starts_text = !prepared.shape->continues_text};
  request.filter = matcher;
  const auto [completion, reasoning] =
      prepared.shape->format.has_reasoning()
          ? generate_with_reasoning(model, request, chat::OutputParser(prepared.shape), !as_json)
          : generate_plainly(model, request, !as_json);
  if (matcher && completion.finish_reason == FinishReason::stop) matcher->require_complete();
  if (as_json) {
    print_json(completion_json(model, request.sampling, completion)
                   .set("reasoning", reasoning.empty() ? Json() : Json(reasoning)));
  } else if (!completion.text.ends_with('\n')) {
    print("\n");
  }
  if (completion.context_full) log::warning("the answer was cut: the context of {} tokens is full", model.context());
  if (!as_json && log::enabled(log::Level::info)) {  // the log itself lets no colour through
    print_aside(Palette(os::Stream::error).dim(closing_line(model, completion)) + "\n");
  }
  return completion;
}

}  // namespace engine::cli
