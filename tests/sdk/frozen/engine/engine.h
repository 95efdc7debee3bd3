/* The C API of libengine: language models, and graphs of one's own, on any backend. Plain C99.
 *
 * Versions   A program works with every library of its major version that is at least as new as what it uses. Structs
 *            start with their size and grow as those of plugin.h do, so zero one, set `size`, and fill in the rest. A
 *            library that is too old for a field that is not zero fails with ENGINE_REASON_LIBRARY_TOO_OLD. In a struct
 *            from the library, read a field beyond `size` as zero, step through an EngineArray by its stride, and
 *            expect kinds, levels and names that this header does not have.
 * Settings   are an array of EngineProperty, or null for none. They are the flags of the `engine` command, with _ for -
 *            and without the dashes: {"top_p", "0.9"}. A switch is "true" or "false", and a list repeats its name.
 *            An unknown name is an error. docs/library.md says which calls take which.
 * Ownership  All that an argument points to belongs to the caller and is not needed once the call returns. What a call
 *            hands out is the caller's to free, in any order, and is set to null if the call fails. Freeing null does
 *            nothing. Strings are UTF-8 and end in a zero.
 * Threads    Any call may come from any thread, also on one object at the same time, except that nothing may use an
 *            object while or after it is freed. A child of `fork` must neither use nor free its parent's objects.
 * Errors     A call that fails returns ENGINE_FAILED and fills in its EngineError, unless that is null. The library
 *            never exits, prints, or changes how a signal is handled, and no exception leaves it.
 */
#ifndef ENGINE_ENGINE_H
#define ENGINE_ENGINE_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ENGINE_API_MAJOR 1
#define ENGINE_API_MINOR 0

#ifdef ENGINE_BUILDING_LIBRARY
#define ENGINE_API ENGINE_PLUGIN_EXPORT
#else
#define ENGINE_API
#endif

/* ---- Basics ---- */

/* Beside those of plugin.h and a plugin's own. A later library may add more. */
#define ENGINE_REASON_BAD_INPUT "bad_input"   /* a model, setting or text is at fault */
#define ENGINE_REASON_NO_BACKEND "no_backend" /* `engine_survey` has each backend's own reason */
#define ENGINE_REASON_FAILED "failed"         /* work on good input failed */
#define ENGINE_REASON_MODEL_LOST "model_lost" /* free the model and load it again */
#define ENGINE_REASON_LIBRARY_TOO_OLD "library_too_old"

/* These three are the same in every major version. The last gives the release, such as "1.2.0", as a static string. */
ENGINE_API uint32_t engine_api_major(void);
ENGINE_API uint32_t engine_api_minor(void);
ENGINE_API const char* engine_version(void);

#define ENGINE_LOG_ERROR 3

/* Sends the process's messages from ENGINE_LOG_* `level` up to `log`, or nowhere if that is null, as at first. They
 * say what was skipped, moved or cut down, and why. `log` is called from any thread, but from one at a time. It may
 * cancel and free, as a garbage collector might, but makes no other call. Once this returns, the earlier one is no
 * longer called. */
ENGINE_API void engine_set_log(int32_t level, void (*log)(void* self, int32_t level, const char* message), void* self);

/* Frees an EngineSurvey, EngineTokens, EngineText or EngineMatrix from the library, with all that it points to. */
ENGINE_API void engine_free(const void* result);

/* ---- Backends ---- */

typedef struct EngineBackend {
  uint32_t size;
  const char* name;
  const char* path;
  const char* version; /* the plugin's own; this and the next are empty if it did not load that far */
  const char* abi_version;
  const EngineError* problem; /* why it cannot be used, or null */
  EngineArray devices;        /* EngineDevice; the id of number n is "name:n" */
  EngineArray libraries;      /* EngineLibrary */
  EngineArray options;        /* EngineOption */
  EngineArray warnings;       /* EngineError */
} EngineBackend;

typedef struct EngineSurvey {
  uint32_t size;
  const char* selected; /* the id of the device that these settings choose, or null if there is none */
  EngineArray backends; /* EngineBackend, unusable ones too */
} EngineSurvey;

/* Probes each plugin in a child process. Finding none that works is no failure, but naming an absent one is. */
ENGINE_API EngineStatus engine_survey(const EngineArray* settings, const EngineSurvey** survey, EngineError* error);

/* ---- Language models ---- */

/* A model on its devices. Requests from all threads run side by side, and share the prefixes of their prompts. */
typedef struct EngineLlm EngineLlm;

typedef struct EngineProgress {
  uint32_t size;
  void* self;
  /* Called from any thread, but from one at a time. Nonzero stops the work with ENGINE_REASON_CANCELLED. */
  int32_t (*report)(void* self, const char* stage, uint64_t done, uint64_t total);
} EngineProgress;

/* `model` is a GGUF file, a Hugging Face folder, hf:owner/repo[:quant] (which may download), demo, or a configured
 * alias. `progress` may be null. */
ENGINE_API EngineStatus engine_llm_load(const char* model, const EngineArray* settings, const EngineProgress* progress,
                                        EngineLlm** llm, EngineError* error);
/* The model leaves its devices once its generations have been freed too. */
ENGINE_API void engine_llm_free(EngineLlm* llm);

typedef struct EngineLlmFacts {
  uint32_t size;
  uint32_t context; /* the most tokens in a prompt and its answer */
  uint32_t vocabulary_size;
  uint32_t has_chat_template;
  const char* name;
  const char* architecture;
  const char* task;   /* "generate", "embed" or "rerank" */
  const char* device; /* the id of the first of its devices */
} EngineLlmFacts;

/* They live until `llm` is freed. */
ENGINE_API const EngineLlmFacts* engine_llm_facts(const EngineLlm* llm);

typedef struct EngineTokens {
  uint32_t size;
  uint32_t count;
  const int32_t* ids;
} EngineTokens;

typedef struct EngineText {
  uint32_t size;
  const char* text;
  uint64_t bytes; /* without the zero at its end; a model's text may hold others */
} EngineText;

ENGINE_API EngineStatus engine_tokenize(const EngineLlm* llm, const char* text, const EngineArray* settings,
                                        const EngineTokens** tokens, EngineError* error);
/* Leaves control tokens out. */
ENGINE_API EngineStatus engine_detokenize(const EngineLlm* llm, const int32_t* ids, uint32_t count,
                                          const EngineArray* settings, const EngineText** text, EngineError* error);

/* A row for each input. */
typedef struct EngineMatrix {
  uint32_t size;
  uint32_t rows;
  uint32_t columns;
  const float* data; /* row after row */
  uint64_t tokens;   /* in all inputs */
} EngineMatrix;

/* Gives vectors of unit length. */
ENGINE_API EngineStatus engine_embed(EngineLlm* llm, const char* const* texts, uint32_t count,
                                     const EngineArray* settings, const EngineMatrix** vectors, EngineError* error);
/* Gives one column: the model's logit for each document, where higher is more relevant. */
ENGINE_API EngineStatus engine_rerank(EngineLlm* llm, const char* query, const char* const* documents, uint32_t count,
                                      const EngineArray* settings, const EngineMatrix** scores, EngineError* error);

/* ---- Generation ---- */

typedef struct EngineTool {
  uint32_t size;
  const char* name;
  const char* description; /* may be null */
  const char* parameters;  /* a JSON Schema, or null if it takes none */
} EngineTool;

typedef struct EngineToolCall {
  uint32_t size;
  const char* id;
  const char* name;
  const char* arguments; /* a JSON object */
} EngineToolCall;

/* Special tokens that are spelled out in a message stay text. Only `role` must not be null. */
typedef struct EngineMessage {
  uint32_t size;
  const char* role; /* "system", "user", "assistant" or "tool" */
  const char* content;
  const char* reasoning; /* this and the next are an assistant's */
  EngineArray calls;     /* EngineToolCall */
  const char* call_id;   /* of the call that a tool's message answers */
} EngineMessage;

/* Has exactly one of: messages to answer, a text to continue, and tokens to continue. */
typedef struct EngineRequest {
  uint32_t size;
  EngineArray messages; /* EngineMessage */
  EngineArray tools;    /* EngineTool, only with messages */
  const char* text;
  const int32_t* tokens;
  uint64_t token_count;
} EngineRequest;

/* Pass over an event of any other kind: a later library may add some. */
#define ENGINE_EVENT_TEXT 0
#define ENGINE_EVENT_REASONING 1
#define ENGINE_EVENT_TOOL_CALL 2
#define ENGINE_EVENT_END 3
#define ENGINE_EVENT_TOKEN 4 /* one for each generated token, an end token too, before any text that it completes */

typedef struct EngineLogprob {
  uint32_t size;
  int32_t token;
  float logprob;
} EngineLogprob;

typedef struct EngineEvent {
  uint32_t size;
  int32_t kind;
  const char* text;           /* the next whole characters of the answer or the reasoning, or empty */
  uint64_t text_bytes;        /* as in EngineText */
  const EngineToolCall* call; /* whole, or null */
  const char* finish_reason;  /* at the end "stop", "length", "tool_calls" or "cancelled"; before it, null */
  uint64_t prompt_tokens;
  uint64_t cached_tokens;    /* of the prompt, that did not have to be computed */
  uint64_t generated_tokens; /* so far, an end token included */
  /* The rest is only for ENGINE_EVENT_TOKEN, and the last two only with the setting `logprobs`. They are the model's
   * own, before any penalty, bias or temperature. */
  int32_t token;
  float logprob;
  EngineArray likeliest; /* EngineLogprob, likeliest first */
} EngineEvent;

/* An answer that is being written. It runs on a thread of the library's, whether or not its events are taken. */
typedef struct EngineGeneration EngineGeneration;

/* Checks the request, queues it, and returns. */
ENGINE_API EngineStatus engine_generate(EngineLlm* llm, const EngineRequest* request, const EngineArray* settings,
                                        EngineGeneration** generation, EngineError* error);

#define ENGINE_WAIT_FOREVER (-1)

/* Waits that long at most for the next event, and gives null if there is none yet. An event lives until the next such
 * call on this generation, so threads that share one must take turns. The end, or a failure, repeats from then on. */
ENGINE_API EngineStatus engine_generation_next(EngineGeneration* generation, int32_t milliseconds,
                                               const EngineEvent** event, EngineError* error);
/* Unless the end has been taken, it drops the events that have not, and the next one is the end. Does not wait. */
ENGINE_API void engine_generation_cancel(EngineGeneration* generation);
/* Cancels it too. */
ENGINE_API void engine_generation_free(EngineGeneration* generation);

/* ---- Graphs ---- */

/* A graph of the ops in docs/ops.md that is being built. Its values go by index. A call that fails adds nothing. */
typedef struct EngineGraph EngineGraph;

ENGINE_API EngineStatus engine_graph_create(EngineGraph** graph, EngineError* error);
ENGINE_API void engine_graph_free(EngineGraph* graph);

/* An array that each run gives. `shape->constant` is not read. */
ENGINE_API EngineStatus engine_graph_input(EngineGraph* graph, const EngineValue* shape, uint32_t* value,
                                           EngineError* error);
/* An array that stays on the device, in any encoding. `constant->name` is not read. */
ENGINE_API EngineStatus engine_graph_constant(EngineGraph* graph, const EngineConstant* constant, const void* data,
                                              uint64_t bytes, uint32_t* value, EngineError* error);

/* Nothing outlives a run: attention sees only the run's tokens, and a recurrent state starts from zeros. */
typedef struct EngineOperation {
  uint32_t size;
  uint32_t flags; /* ENGINE_NODE_FLAG_* */
  const char* op;
  const uint32_t* inputs; /* as in EngineNode */
  uint32_t input_count;
  uint32_t rank; /* with the next, the output's dimensions after any varying axis: only for slice, reshape and random */
  int64_t dimensions[ENGINE_MAX_RANK];
  EngineArray attributes; /* EngineAttribute; an integer may stand for a real */
} EngineOperation;

/* Its outputs are the `count` values from `first` on. `count` may be null. */
ENGINE_API EngineStatus engine_graph_add(EngineGraph* graph, const EngineOperation* operation, uint32_t* first,
                                         uint32_t* count, EngineError* error);
/* The caller owns `shape`, zeroes it and sets its `size`. */
ENGINE_API EngineStatus engine_graph_shape(const EngineGraph* graph, uint32_t value, EngineValue* shape,
                                           EngineError* error);

/* A graph on a device. It needs the graph no longer. Runs from several threads take turns. */
typedef struct EngineRunner EngineRunner;

/* `outputs` are the values that a run gives back: each that of an op. */
ENGINE_API EngineStatus engine_graph_compile(const EngineGraph* graph, const uint32_t* outputs, uint32_t output_count,
                                             const EngineArray* settings, EngineRunner** runner, EngineError* error);
ENGINE_API void engine_runner_free(EngineRunner* runner);

/* The id of its device, which lives until `runner` is freed. */
ENGINE_API const char* engine_runner_device(const EngineRunner* runner);

typedef struct EngineRun {
  uint32_t size;
  EngineArray inputs;  /* EngineBuffer, one for each of the graph's inputs in their order; only read */
  EngineArray outputs; /* EngineBuffer, one for each output */
  /* The rest is only for a graph with varying axes. */
  const uint32_t* sequences; /* the number of tokens in each */
  const uint32_t* wanted;    /* as in EngineStep */
  uint32_t sequence_count;
  uint32_t wanted_count;
} EngineRun;

/* Returns when the outputs are filled. */
ENGINE_API EngineStatus engine_run(EngineRunner* runner, const EngineRun* run, EngineError* error);

#ifdef __cplusplus
}
#endif

#endif
