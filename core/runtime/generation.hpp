#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/runtime/scheduler.hpp"
#include "core/runtime/stop_strings.hpp"
#include "core/runtime/stopwatch.hpp"
#include "core/text/tokenizer.hpp"

namespace engine {

struct GenerationRequest {
  std::vector<Token> prompt;
  std::optional<uint32_t> max_tokens = {};  ///< by default until the model stops or the context is full
  SamplingSettings sampling = {};
  std::vector<std::string> stop_strings = {};
  bool starts_text = false;               ///< the answer is a text of its own, and does not continue the prompt's
  std::optional<uint32_t> logprobs = {};  ///< these two as in Request
  std::shared_ptr<TokenFilter> filter = {};
};

enum class FinishReason { stop, length, cancelled };

std::string_view name_of(FinishReason reason);

struct Completion {
  std::string text;
  std::vector<Token> tokens;                  ///< without an end token, but with those of a stop string
  std::optional<FinishReason> finish_reason;  ///< empty while it goes on
  bool context_full = false;                  ///< the context, and not max_tokens, set the length

  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;  ///< of the prompt, that did not have to be computed
  /// Up to the first token, and from there on. Empty if there was nothing to measure.
  std::optional<double> prefill_tokens_per_second;
  std::optional<double> decode_tokens_per_second;
};

/// One request of a scheduler, turned into text. Destroying it cancels the request.
class Generation {
 public:
  /// Throws bad_input if the request is malformed or leaves no room in the context.
  Generation(Scheduler& scheduler, const Tokenizer& tokenizer, GenerationRequest request);
  ~Generation() { scheduler_.cancel(id_); }
  Generation(const Generation&) = delete;
  Generation& operator=(const Generation&) = delete;

  RequestId id() const { return id_; }
  bool finished() const { return completion_.finish_reason.has_value(); }
  const Completion& completion() const { return completion_; }

  /// These two return the text that has become certain, in whole characters. The event is one of this request's.
  std::string accept(const Event& event);
  std::string cancel();

 private:
  void measure(const Event& event);
  std::string finish(FinishReason reason);
  std::string emit(std::string text);

  Scheduler& scheduler_;
  Tokenizer tokenizer_;
  StreamDecoder decoder_;
  StopStrings stop_strings_;
  RequestId id_ = 0;
  bool bounded_by_context_ = false;
  Stopwatch stopwatch_;
  double first_token_seconds_ = 0;
  Completion completion_;
};

/// Runs a scheduler's only request to its end. `listen` gets the new text after every step, even if there is none, and
/// returns false to cancel.
Completion generate(Scheduler& scheduler, const Tokenizer& tokenizer, GenerationRequest request,
                    const std::function<bool(std::string_view)>& listen);

}  // namespace engine
