#include "core/runtime/request.hpp"

#include <engine/plugin_sampling.h>

#include "core/base/error.hpp"

namespace engine {

void check_request(const Request& request, const Capacity& capacity) {
  const size_t length = request.prompt.size();
  if (length == 0) bad_input("the prompt is empty");
  if (request.tokens_per_step == 0 || (request.score_from ? *request.score_from >= length : request.max_tokens == 0)) {
    bad_input("the request asks for nothing");
  }
  if (capacity.vector_size != 0 && request.score_from != length - 1) {
    bad_input("this model turns texts into vectors or scores, and cannot predict tokens. Use `engine embed`.");
  }
  // The last token that is generated is never fed back.
  const size_t needed = request.score_from ? length : length + request.max_tokens - 1;
  if (needed > capacity.limits.context) {
    bad_input("the request needs {} tokens, but the context holds {}", needed, capacity.limits.context);
  }
  if (request.logprobs > ENGINE_MAX_TOP_LOGPROBS) {
    bad_input("log probabilities are given for at most {} tokens, not {}", ENGINE_MAX_TOP_LOGPROBS, *request.logprobs);
  }
  const auto require_known = [&](Token token, const char* place) {
    if (static_cast<uint32_t>(token) < capacity.vocabulary_size) return;
    bad_input("the {} has token {}, but the model has only {} tokens", place, token, capacity.vocabulary_size);
  };
  for (const Token token : request.prompt) require_known(token, "prompt");
  for (const auto& [token, bias] : request.sampling.logit_bias) require_known(token, "logit bias");
}

void require_finite(const Event& event) {
  if (!event.non_finite) return;
  fail(
      "the model's outputs after {} tokens are not finite. The file may be damaged; if it runs with another --backend, "
      "this backend is at fault.",
      event.index + 1);
}

}  // namespace engine
