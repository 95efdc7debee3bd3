// Loading a model, and the calls on it that return when they are done.
#include "core/library/llm.hpp"

#include <future>

#include "core/library/choice.hpp"
#include "core/runtime/embedding.hpp"
#include "core/setup/model_name.hpp"
#include "core/setup/sampling_flags.hpp"

namespace engine::library {
namespace {

// A program bounds its own requests, so none is turned away.
constexpr size_t unbounded_queue = UINT32_MAX;

backends::Progress read_progress(const EngineProgress* given) {
  const EngineProgress progress = given != nullptr ? read(given, "the progress") : EngineProgress{};
  return [progress](std::string_view stage, uint64_t done, uint64_t total) {
    return progress.report == nullptr || progress.report(progress.self, std::string(stage).c_str(), done, total) == 0;
  };
}

hub::StartProgress for_downloads(const backends::Progress& progress) {
  return [progress](const std::string& label) -> hub::Progress {
    return [progress, label](uint64_t done, uint64_t total) {
      if (!progress(label, done, total)) throw kit::Error(ENGINE_REASON_CANCELLED, "the download was cancelled");
    };
  };
}

EngineLlmFacts facts_of(const LoadedModel& model) {
  const LanguageModel& network = model.network();
  return {.size = sizeof(EngineLlmFacts),
          .context = model.context(),
          .vocabulary_size = network.vocabulary_size,
          .has_chat_template = model.tokenizer().chat_template().empty() ? 0U : 1U,
          .name = network.name.c_str(),
          .architecture = network.architecture.c_str(),
          .task = network.task == Task::generate ? "generate"
                  : network.task == Task::embed  ? "embed"
                                                 : "rerank",
          .device = model.device().id().c_str()};
}

EngineLlm* load(const std::string& name, const EngineArray* settings, const backends::Progress& progress) {
  // Unlike a server, a library leaves memory to its process: the requests share a cache of one context.
  Workload workload{.sequences = 8, .tokens_per_sequence = 0};
  Flags flags;
  Choice choice;
  choice.backend.describe_memory(flags);
  flags.add("--parallel", workload.sequences, {}).range(1, 4096);
  flags.add("--cache-tokens", workload.cache_tokens, {}).range(1);
  choice.read(settings, flags);
  workload.elastic = workload.cache_tokens.has_value();
  LoadOptions options = load_options(choice.backend, choice.configuration, workload);
  options.progress = progress;

  OpenModel opened = OpenModel::open(find_model(name, choice.configuration, for_downloads(progress)));
  auto preparer = std::make_unique<chat::Preparer>(opened.tokenizer, opened.network);
  auto worker =
      std::make_shared<chat::Worker>(std::make_unique<LoadedModel>(std::move(opened), options), unbounded_queue);
  const EngineLlmFacts facts = facts_of(worker->model());
  return new EngineLlm{std::move(worker), std::move(preparer), configured_sampling(choice.configuration.sampling),
                       facts};
}

const LoadedModel& model_of(const EngineLlm* llm) { return required(llm, "the model").worker->model(); }

std::vector<std::string> read_texts(const char* const* texts, uint32_t count, const char* name) {
  if (count > 0) required(texts, "the list of texts");
  std::vector<std::string> own(count);
  for (uint32_t index = 0; index < count; ++index) own[index] = read_text(texts[index], name);
  return own;
}

template <typename Work>
auto on_model_thread(EngineLlm& llm, const Work& work) {
  const auto promise = std::make_shared<std::promise<std::invoke_result_t<Work, LoadedModel&>>>();
  auto outcome = promise->get_future();
  llm.worker->submit([promise, &work](LoadedModel* model, const std::string& failure) {
    try {
      if (model == nullptr) throw chat::Unavailable(failure, true);
      promise->set_value(work(*model));
    } catch (const Error&) {  // anything else means that the model is lost, and the worker calls again to say so
      promise->set_exception(std::current_exception());
    }
  });
  return outcome.get();
}

const EngineMatrix* matrix_of(std::vector<float> numbers, uint32_t rows, size_t tokens) {
  Result result;
  const auto columns = static_cast<uint32_t>(rows > 0 ? numbers.size() / rows : 0);
  const float* data = result.hold(std::move(numbers)).data();
  return std::move(result).hand_out(EngineMatrix{.rows = rows, .columns = columns, .data = data, .tokens = tokens});
}

}  // namespace
}  // namespace engine::library

using namespace engine;
using namespace engine::library;

EngineStatus engine_llm_load(const char* model, const EngineArray* settings, const EngineProgress* progress,
                             EngineLlm** llm, EngineError* error) {
  return produce(llm, error,
                 [&] { return load(&required(model, "the model's name"), settings, read_progress(progress)); });
}

void engine_llm_free(EngineLlm* llm) { dispose(llm); }

const EngineLlmFacts* engine_llm_facts(const EngineLlm* llm) { return llm != nullptr ? &llm->facts : nullptr; }

EngineStatus engine_tokenize(const EngineLlm* llm, const char* text, const EngineArray* settings,
                             const EngineTokens** tokens, EngineError* error) {
  return produce(tokens, error, [&] {
    bool plain = false;
    Flags flags;
    flags.add("--no-special", plain, {});
    apply_settings(settings, flags);
    Result result;
    const std::vector<Token>& ids = result.hold(model_of(llm).tokenizer().encode(
        &required(text, "the text"), {.add_special = !plain, .parse_special = !plain}));
    return std::move(result).hand_out(EngineTokens{.count = static_cast<uint32_t>(ids.size()), .ids = ids.data()});
  });
}

EngineStatus engine_detokenize(const EngineLlm* llm, const int32_t* ids, uint32_t count, const EngineArray* settings,
                               const EngineText** text, EngineError* error) {
  return produce(text, error, [&] {
    apply_settings(settings);
    const LoadedModel& model = model_of(llm);
    if (count > 0) required(ids, "the list of tokens");
    const uint32_t known = model.network().vocabulary_size;
    for (const Token token : std::span(ids, count)) {
      if (static_cast<uint32_t>(token) >= known) bad_input("there is no token {} among the model's {}", token, known);
    }
    Result result;
    const std::string& decoded = result.hold(model.tokenizer().decode({ids, count}));
    return std::move(result).hand_out(EngineText{.text = decoded.c_str(), .bytes = decoded.size()});
  });
}

EngineStatus engine_embed(EngineLlm* llm, const char* const* texts, uint32_t count, const EngineArray* settings,
                          const EngineMatrix** vectors, EngineError* error) {
  return produce(vectors, error, [&] {
    apply_settings(settings);
    require_task(model_of(llm).network(), Task::embed);
    std::vector<std::vector<Token>> inputs;
    for (const std::string& text : read_texts(texts, count, "a text")) {
      inputs.push_back(model_of(llm).tokenizer().encode(text, {.parse_special = false}));
    }
    const Embeddings embeddings = on_model_thread(*llm, [&](LoadedModel& model) { return embed(model, inputs); });
    std::vector<float> numbers;
    for (const std::vector<float>& vector : embeddings.vectors)
      numbers.insert(numbers.end(), vector.begin(), vector.end());
    return matrix_of(std::move(numbers), count, embeddings.tokens);
  });
}

EngineStatus engine_rerank(EngineLlm* llm, const char* query, const char* const* documents, uint32_t count,
                           const EngineArray* settings, const EngineMatrix** scores, EngineError* error) {
  return produce(scores, error, [&] {
    apply_settings(settings);
    require_task(model_of(llm).network(), Task::rerank);
    const std::string question = read_text(query, "the query");
    const std::vector<std::string> texts = read_texts(documents, count, "a document");
    Relevance relevance = on_model_thread(*llm, [&](LoadedModel& model) { return rerank(model, question, texts); });
    return matrix_of(std::move(relevance.scores), count, relevance.tokens);
  });
}
