/* A program as it was written for API 1.0. It calls every function, and prints what it gets: client EMBEDDER RERANKER
 */
#include <engine/engine.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AT(Type, array, index) ((const Type*)((const char*)(array).data + (size_t)(index) * (array).stride))
#define ARRAY(elements) {(elements), sizeof(elements) / sizeof *(elements), sizeof *(elements)}
#define SETTING(name, value) {sizeof(EngineProperty), name, value}

static EngineError error = {.size = sizeof error};
static const EngineProperty cpu_settings[] = {SETTING("backend", "cpu"), SETTING("threads", "1")};
static const EngineArray on_cpu = ARRAY(cpu_settings);

static void check(EngineStatus status) {
  if (status == ENGINE_OK) return;
  fprintf(stderr, "%s: %s\n", error.reason, error.message);
  exit(1);
}

static void count_message(void* self, int32_t level, const char* message) {
  if (level >= ENGINE_LOG_DEBUG && message[0] != 0) ++*(int*)self;
}

static int32_t count_report(void* self, const char* stage, uint64_t done, uint64_t total) {
  if (stage[0] != 0 && done <= total) ++*(int*)self;
  return 0;
}

static void survey(void) {
  const EngineSurvey* found = NULL;
  check(engine_survey(&on_cpu, &found, &error));
  for (uint32_t i = 0; i < found->backends.count; ++i) {
    const EngineBackend* backend = AT(EngineBackend, found->backends, i);
    if (strcmp(backend->name, "cpu") != 0 || backend->problem) continue;
    const EngineDevice* device = AT(EngineDevice, backend->devices, 0);
    printf("survey: %s, ABI %c, kind %d\n", found->selected, backend->abi_version[0], device->kind);
  }
  engine_free(found);
}

static void tokenize(const EngineLlm* llm) {
  const EngineTokens* tokens = NULL;
  const EngineText* text = NULL;
  check(engine_tokenize(llm, "It is a truth", NULL, &tokens, &error));
  check(engine_detokenize(llm, tokens->ids, tokens->count, NULL, &text, &error));
  printf("round trip: %s (%d bytes)\n", text->text, (int)text->bytes);
  engine_free(tokens);
  engine_free(text);
}

static void generate(EngineLlm* llm) {
  const EngineProperty chosen[] = {SETTING("temperature", "0"), SETTING("max_tokens", "8"), SETTING("logprobs", "2")};
  const EngineArray settings = ARRAY(chosen);
  const EngineRequest request = {.size = sizeof request, .text = "Mr. Darcy was"};
  EngineGeneration* generation = NULL;
  const EngineEvent* event = NULL;
  int likeliest = 0;
  check(engine_generate(llm, &request, &settings, &generation, &error));
  fputs("text:", stdout);
  do {
    check(engine_generation_next(generation, ENGINE_WAIT_FOREVER, &event, &error));
    if (event->kind == ENGINE_EVENT_TEXT) fwrite(event->text, 1, event->text_bytes, stdout);
    if (event->kind != ENGINE_EVENT_TOKEN || event->likeliest.count != 2) continue;
    const EngineLogprob* first = AT(EngineLogprob, event->likeliest, 0);
    likeliest += first->token == event->token && first->logprob == event->logprob;
  } while (event->kind != ENGINE_EVENT_END);
  printf("\nend: %s, %d tokens, %d the likeliest\n", event->finish_reason, (int)event->generated_tokens, likeliest);
  engine_generation_free(generation);
}

static void chat_and_cancel(EngineLlm* llm) {
  const EngineMessage messages[] = {{.size = sizeof(EngineMessage), .role = "user", .content = "Who is there?"}};
  const EngineRequest request = {.size = sizeof request, .messages = ARRAY(messages)};
  EngineGeneration* generation = NULL;
  const EngineEvent* event = NULL;
  check(engine_generate(llm, &request, NULL, &generation, &error));
  engine_generation_cancel(generation);
  check(engine_generation_next(generation, 0, &event, &error));
  printf("chat: %s\n", event->finish_reason);
  engine_generation_free(generation);
}

static void use_demo(void) {
  int reports = 0;
  const EngineProgress progress = {sizeof progress, &reports, count_report};
  EngineLlm* llm = NULL;
  if (engine_llm_load("absent.gguf", &on_cpu, NULL, &llm, &error) == ENGINE_FAILED)
    printf("absent: %s\n", error.reason);
  check(engine_llm_load("demo", &on_cpu, &progress, &llm, &error));
  const EngineLlmFacts* facts = engine_llm_facts(llm);
  printf("demo: %s on %s, progress %d\n", facts->task, facts->device, reports > 0);
  tokenize(llm);
  generate(llm);
  chat_and_cancel(llm);
  engine_llm_free(llm);
}

static void embed_and_rerank(const char* embedder, const char* reranker) {
  const char* const texts[] = {"a cat sat", "the dog"};
  const EngineMatrix* matrix = NULL;
  EngineLlm* llm = NULL;
  float squares = 0;
  check(engine_llm_load(embedder, &on_cpu, NULL, &llm, &error));
  check(engine_embed(llm, texts, 2, NULL, &matrix, &error));
  for (uint32_t i = 0; i < matrix->rows * matrix->columns; ++i) squares += matrix->data[i] * matrix->data[i];
  printf("vectors: %d, squares %.3f\n", (int)matrix->rows, squares);
  engine_free(matrix);
  engine_llm_free(llm);

  check(engine_llm_load(reranker, &on_cpu, NULL, &llm, &error));
  check(engine_rerank(llm, "a cat", texts, 2, NULL, &matrix, &error));
  printf("scores: %d x %d\n", (int)matrix->rows, (int)matrix->columns);
  engine_free(matrix);
  engine_llm_free(llm);
}

/* Each token's row times a constant one. */
static void run_graph(void) {
  const float factors[] = {10, 100};
  float rows[] = {1, 2, 3, 4}, products[4] = {0};
  const EngineValue shape = {.size = sizeof shape, .axis = ENGINE_AXIS_TOKENS, .rank = 1, .dimensions = {2}};
  const EngineConstant constant = {.size = sizeof constant, .rank = 1, .dimensions = {2}, .encoding = "f32"};
  const EngineAttribute attributes[] = {
      {.size = sizeof(EngineAttribute), .kind = ENGINE_ATTRIBUTE_TEXT, .name = "operation", .text = "multiply"}};
  uint32_t operands[2], output = 0, tokens = 2;
  const EngineOperation operation = {.size = sizeof operation,
                                     .flags = ENGINE_NODE_FLAG_EXACT,
                                     .op = "binary",
                                     .inputs = operands,
                                     .input_count = 2,
                                     .attributes = ARRAY(attributes)};
  const EngineBuffer inputs[] = {{sizeof(EngineBuffer), rows, sizeof rows}};
  const EngineBuffer outputs[] = {{sizeof(EngineBuffer), products, sizeof products}};
  const EngineRun run = {.size = sizeof run,
                         .inputs = ARRAY(inputs),
                         .outputs = ARRAY(outputs),
                         .sequences = &tokens,
                         .sequence_count = 1};
  EngineValue found = {.size = sizeof found};
  EngineGraph* graph = NULL;
  EngineRunner* runner = NULL;

  check(engine_graph_create(&graph, &error));
  check(engine_graph_input(graph, &shape, &operands[0], &error));
  check(engine_graph_constant(graph, &constant, factors, sizeof factors, &operands[1], &error));
  check(engine_graph_add(graph, &operation, &output, NULL, &error));
  check(engine_graph_shape(graph, output, &found, &error));
  check(engine_graph_compile(graph, &output, 1, &on_cpu, &runner, &error));
  engine_graph_free(graph);
  check(engine_run(runner, &run, &error));
  printf("graph: width %d on %s, %g %g %g %g\n", (int)found.dimensions[0], engine_runner_device(runner), products[0],
         products[1], products[2], products[3]);
  engine_runner_free(runner);
}

int main(int count, char** arguments) {
  int messages = 0;
  if (count != 3) return 2;
  printf("API %d, new enough %d, release %c\n", (int)engine_api_major(), (int)engine_api_minor() >= ENGINE_API_MINOR,
         engine_version()[0] != 0 ? '+' : '-');
  engine_set_log(ENGINE_LOG_DEBUG, count_message, &messages);
  survey();
  use_demo();
  embed_and_rerank(arguments[1], arguments[2]);
  run_graph();
  engine_set_log(ENGINE_LOG_DEBUG, NULL, NULL);
  printf("logged %d\n", messages > 0);
  return 0;
}
