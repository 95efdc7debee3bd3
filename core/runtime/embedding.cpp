#include "core/runtime/embedding.hpp"

#include <cmath>

#include "core/base/error.hpp"

namespace engine {
namespace {

const char* purpose_of(Task task) {
  return task == Task::generate ? "generating text" : task == Task::embed ? "embeddings" : "reranking";
}

Request request_for(std::vector<Token> tokens, size_t number, uint32_t context) {
  if (tokens.empty()) bad_input("input {} is empty", number + 1);
  if (tokens.size() > context) {
    bad_input("input {} has {} tokens, but the context holds {}. Cut it into shorter texts.", number + 1, tokens.size(),
              context);
  }
  const auto last = static_cast<uint32_t>(tokens.size() - 1);
  return {.prompt = std::move(tokens), .score_from = last, .use_prefix_cache = false};
}

std::vector<std::vector<float>> outputs_of(Scheduler& scheduler, std::vector<Request> requests) {
  for (const Request& request : requests) check_request(request, scheduler.capacity());
  std::map<RequestId, size_t> places;
  for (Request& request : requests) places.emplace(scheduler.add(std::move(request)), places.size());

  std::vector<std::vector<float>> outputs(requests.size());
  std::optional<Event> broken;  // thrown only at the end, so that the scheduler is left idle
  while (scheduler.busy()) {
    for (const Event& event : scheduler.advance()) {
      if (event.non_finite) broken = event;
      outputs[places.at(event.request)].assign(event.logits.begin(), event.logits.end());
    }
  }
  if (broken) require_finite(*broken);
  return outputs;
}

void normalise(std::vector<float>& vector) {
  double squares = 0;
  for (const float element : vector) squares += double{element} * element;
  if (squares == 0) return;
  for (float& element : vector) element = static_cast<float>(element / std::sqrt(squares));
}

}  // namespace

void require_task(const LanguageModel& model, Task task) {
  if (model.task == task) return;
  bad_input("{} is a model for {}, not for {}", model.name, purpose_of(model.task), purpose_of(task));
}

Embeddings embed(LoadedModel& model, const std::vector<std::vector<Token>>& inputs) {
  require_task(model.network(), Task::embed);
  Embeddings result;
  std::vector<Request> requests;
  for (const std::vector<Token>& input : inputs) {
    requests.push_back(request_for(input, requests.size(), model.context()));
    result.tokens += input.size();
  }
  result.vectors = outputs_of(model.scheduler(), std::move(requests));
  for (std::vector<float>& vector : result.vectors) normalise(vector);
  return result;
}

Relevance rerank(LoadedModel& model, std::string_view query, const std::vector<std::string>& documents) {
  require_task(model.network(), Task::rerank);
  Relevance result;
  std::vector<Request> requests;
  for (const std::string& document : documents) {
    TokenPair pair = model.tokenizer().encode_pair(query, document);
    result.tokens += pair.tokens.size();
    requests.push_back(request_for(std::move(pair.tokens), requests.size(), model.context()));
    requests.back().second_text = static_cast<uint32_t>(pair.second_begin);
  }
  for (const std::vector<float>& logits : outputs_of(model.scheduler(), std::move(requests))) {
    if (logits.size() > 2) bad_input("this model sorts texts into {} classes, which gives no ranking", logits.size());
    result.scores.push_back(logits.size() == 2 ? logits[1] - logits[0] : logits[0]);
  }
  return result;
}

}  // namespace engine
