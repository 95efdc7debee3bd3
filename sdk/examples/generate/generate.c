/* Continues a text with libengine, and prints it as it comes: generate MODEL TEXT */
#include <engine/engine.h>
#include <stdio.h>

int main(int count, char** arguments) {
  if (count != 3) return fputs("usage: generate MODEL TEXT\n", stderr), 2;

  const EngineProperty chosen[] = {{sizeof(EngineProperty), "temperature", "0"},
                                   {sizeof(EngineProperty), "max_tokens", "8"}};
  const EngineArray settings = {chosen, 2, sizeof(EngineProperty)};
  const EngineRequest request = {.size = sizeof request, .text = arguments[2]};
  EngineError error = {.size = sizeof error};
  EngineLlm* llm = NULL;
  EngineGeneration* generation = NULL;

  EngineStatus status = engine_llm_load(arguments[1], NULL, NULL, &llm, &error);
  if (status == ENGINE_OK) status = engine_generate(llm, &request, &settings, &generation, &error);
  while (status == ENGINE_OK) {
    const EngineEvent* event = NULL;
    status = engine_generation_next(generation, ENGINE_WAIT_FOREVER, &event, &error);
    if (status != ENGINE_OK || event->kind == ENGINE_EVENT_END) break;
    if (event->kind == ENGINE_EVENT_TEXT) fwrite(event->text, 1, event->text_bytes, stdout);
    fflush(stdout);
  }
  putchar('\n');
  if (status != ENGINE_OK) fprintf(stderr, "%s: %s %s\n", error.reason, error.message, error.remedy);

  engine_generation_free(generation);
  engine_llm_free(llm);
  return status == ENGINE_OK ? 0 : 1;
}
