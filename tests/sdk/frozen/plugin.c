/* A plugin as it was written for ABI 1.0. It runs glu with SiLU, and the core gives the rest to the CPU plugin. */
#include <engine/plugin.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AT(Type, array, index) ((const Type*)((const char*)(array).data + (size_t)(index) * (array).stride))
#define REFUSE(message) fail(error, ENGINE_REASON_INVALID_ARGUMENT, message)
#define MOST_IN_FLIGHT 2

/* A value's floats lie at `offset * tokens` in a step's memory, and there are `width * tokens` of them. */
typedef struct {
  size_t offset;
  size_t width;
} Place;

/* The host's model is gone once `load` returns, so this is a copy of all that a step needs. */
typedef struct {
  Place* inputs; /* one allocation with the two below */
  Place* outputs;
  Place* nodes; /* gate, up and result for each */
  uint32_t input_count, output_count, node_count;
  size_t width; /* of all values together */
} Program;

typedef struct {
  const Program* program;
  size_t tokens;
  float* memory;
} Step;

struct EngineContext {
  Program* programs;
  uint32_t program_count;
  uint32_t most_tokens;
  Step steps[MOST_IN_FLIGHT]; /* oldest first */
  uint32_t in_flight;
};

static EngineStatus fail(EngineError* error, const char* reason, const char* message) {
  snprintf(error->reason, sizeof error->reason, "%s", reason);
  snprintf(error->message, sizeof error->message, "%s", message);
  return ENGINE_FAILED;
}

static EngineStatus list_devices(const EngineHost* host, const EngineArray* options, const EngineReport* report,
                                 EngineError* error) {
  /* Its priority is 0, so it ranks below the CPU plugin. */
  const EngineDevice device = {.size = sizeof device, .kind = ENGINE_DEVICE_CPU, .name = "Minimal example"};
  (void)host, (void)options, (void)error;
  report->device(report->self, &device);
  return ENGINE_OK;
}

static EngineStatus open_context(const EngineHost* host, const EngineArray* options, const uint32_t* devices,
                                 uint32_t device_count, EngineContext** context, EngineError* error) {
  (void)host;
  if (options->count != 0) return fail(error, ENGINE_REASON_INVALID_OPTION, "this plugin takes no options");
  if (device_count != 1 || devices[0] != 0) return REFUSE("the only device is number 0");
  *context = calloc(1, sizeof **context);
  return *context ? ENGINE_OK : fail(error, ENGINE_REASON_OUT_OF_MEMORY, "no memory for a context");
}

static void unload(EngineContext* context) {
  for (uint32_t i = 0; i < context->in_flight; ++i) free(context->steps[i].memory);
  for (uint32_t i = 0; i < context->program_count; ++i) free(context->programs[i].inputs);
  free(context->programs);
  memset(context, 0, sizeof *context);
}

static void close_context(EngineContext* context) {
  unload(context);
  free(context);
}

static int is_token_rows(const EngineProgram* program, uint32_t index) {
  const EngineValue* value = AT(EngineValue, program->values, index);
  return value->type == ENGINE_TYPE_F32 && value->axis == ENGINE_AXIS_TOKENS && value->rank == 1;
}

/* Attributes at their defaults are left out, and glu's default is SiLU. Any attribute would ask for something else. */
static int32_t supports(EngineContext* context, const EngineModel* model, uint32_t program_index, uint32_t node_index,
                        EngineError* why) {
  const EngineProgram* program = AT(EngineProgram, model->programs, program_index);
  const EngineNode* node = AT(EngineNode, program->nodes, node_index);
  (void)context;
  if (strcmp(node->op, "glu") == 0 && node->attributes.count == 0 && (node->flags & ~ENGINE_NODE_FLAG_EXACT) == 0 &&
      node->input_count == 2 && is_token_rows(program, node->inputs[0]) && is_token_rows(program, node->inputs[1]) &&
      is_token_rows(program, node->outputs[0])) {
    return ENGINE_SUPPORT_NATIVE;
  }
  fail(why, ENGINE_REASON_UNSUPPORTED, "this plugin has only glu with SiLU, over tokens");
  return ENGINE_SUPPORT_NO;
}

/* The values lie one after another. With `index` at their count, the offset is their total width. */
static Place place_of(const EngineProgram* program, uint32_t index) {
  Place place = {0, 0};
  for (uint32_t i = 0; i <= index; ++i) {
    place.offset += place.width;
    place.width = i < program->values.count ? (size_t)AT(EngineValue, program->values, i)->dimensions[0] : 0;
  }
  return place;
}

static EngineStatus plan(EngineContext* context, const EngineModel* model, const EngineLimits* limits, EnginePlan* out,
                         EngineError* error) {
  for (uint32_t i = 0; i < model->programs.count; ++i) {
    const EngineProgram* program = AT(EngineProgram, model->programs, i);
    const uint64_t width = place_of(program, program->values.count).offset;
    const uint64_t bytes = MOST_IN_FLIGHT * width * limits->tokens * sizeof(float);
    if (bytes > out->scratch_bytes) out->scratch_bytes = bytes;
    for (uint32_t node = 0; node < program->nodes.count; ++node) {
      if (supports(context, model, i, node, error) == ENGINE_SUPPORT_NO) return ENGINE_FAILED;
    }
  }
  return ENGINE_OK;
}

static int copy_program(const EngineProgram* given, Program* copy) {
  copy->input_count = given->input_count;
  copy->output_count = given->output_count;
  copy->node_count = given->nodes.count;
  copy->width = place_of(given, given->values.count).offset;
  copy->inputs = calloc((size_t)copy->input_count + copy->output_count + (size_t)copy->node_count * 3, sizeof(Place));
  if (!copy->inputs) return 0;
  copy->outputs = copy->inputs + copy->input_count;
  copy->nodes = copy->outputs + copy->output_count;
  for (uint32_t i = 0; i < copy->input_count; ++i) copy->inputs[i] = place_of(given, given->inputs[i]);
  for (uint32_t i = 0; i < copy->output_count; ++i) copy->outputs[i] = place_of(given, given->outputs[i]);
  for (size_t i = 0; i < copy->node_count; ++i) {
    const EngineNode* node = AT(EngineNode, given->nodes, i);
    copy->nodes[3 * i] = place_of(given, node->inputs[0]);
    copy->nodes[3 * i + 1] = place_of(given, node->inputs[1]);
    copy->nodes[3 * i + 2] = place_of(given, node->outputs[0]);
  }
  return 1;
}

static EngineStatus load(EngineContext* context, const EngineModel* model, const EngineLimits* limits,
                         const EngineWeights* weights, EngineError* error) {
  EnginePlan unused = {.size = sizeof unused};
  (void)weights;
  unload(context);
  if (plan(context, model, limits, &unused, error) != ENGINE_OK) return ENGINE_FAILED;
  context->most_tokens = limits->tokens;
  context->programs = calloc(model->programs.count, sizeof(Program));
  for (uint32_t i = 0; i < model->programs.count; ++i) {
    if (!context->programs || !copy_program(AT(EngineProgram, model->programs, i), &context->programs[i])) {
      unload(context);
      return fail(error, ENGINE_REASON_OUT_OF_MEMORY, "no memory for the model");
    }
    ++context->program_count;
  }
  return ENGINE_OK;
}

static EngineStatus reserve_state(EngineContext* context, const EngineStateSize* size, EngineError* error) {
  (void)size; /* glu has no cache */
  return context->in_flight == 0 ? ENGINE_OK : REFUSE("a step is in flight");
}

static int buffers_fit(const EngineArray* buffers, const Place* places, uint32_t count, size_t tokens) {
  if (buffers->count != count) return 0;
  for (uint32_t i = 0; i < count; ++i) {
    if (AT(EngineBuffer, *buffers, i)->bytes != places[i].width * tokens * sizeof(float)) return 0;
  }
  return 1;
}

/* A device would only queue the work here. This computes at once, and keeps the result for `wait`. */
static EngineStatus submit(EngineContext* context, const EngineStep* step, EngineError* error) {
  if (context->in_flight == MOST_IN_FLIGHT) return REFUSE("two steps are in flight already");
  if (step->program >= context->program_count) return REFUSE("there is no such program");
  const Program* program = &context->programs[step->program];
  size_t tokens = 0;
  for (uint32_t i = 0; i < step->sequences.count; ++i) tokens += AT(EngineSequence, step->sequences, i)->tokens;
  if (tokens == 0 || tokens > context->most_tokens) return REFUSE("the step has no tokens, or too many");
  if (!buffers_fit(&step->inputs, program->inputs, program->input_count, tokens)) return REFUSE("wrong input sizes");

  float* memory = calloc(program->width * tokens, sizeof(float));
  if (!memory) return fail(error, ENGINE_REASON_OUT_OF_MEMORY, "no memory for a step");
  for (uint32_t i = 0; i < program->input_count; ++i) {
    const EngineBuffer* input = AT(EngineBuffer, step->inputs, i);
    memcpy(memory + program->inputs[i].offset * tokens, input->data, input->bytes);
  }
  for (size_t node = 0; node < program->node_count; ++node) {
    const Place* places = &program->nodes[3 * node];
    const float* gate = memory + places[0].offset * tokens;
    const float* up = memory + places[1].offset * tokens;
    float* result = memory + places[2].offset * tokens;
    for (size_t i = 0; i < places[2].width * tokens; ++i) result[i] = gate[i] / (1 + expf(-gate[i])) * up[i];
  }
  context->steps[context->in_flight++] = (Step){program, tokens, memory};
  return ENGINE_OK;
}

static EngineStatus wait_for_step(EngineContext* context, const EngineArray* outputs, EngineError* error) {
  if (context->in_flight == 0) return REFUSE("no step is in flight");
  const Step step = context->steps[0];
  const Program* program = step.program;
  if (!buffers_fit(outputs, program->outputs, program->output_count, step.tokens)) return REFUSE("wrong output sizes");
  for (uint32_t i = 0; i < program->output_count; ++i) {
    const EngineBuffer* output = AT(EngineBuffer, *outputs, i);
    memcpy(output->data, step.memory + program->outputs[i].offset * step.tokens, output->bytes);
  }
  free(step.memory);
  context->steps[0] = context->steps[1];
  --context->in_flight;
  return ENGINE_OK;
}

const EnginePlugin* engine_plugin_entry(uint32_t host_major, uint32_t host_minor) {
  static const EnginePlugin table = {.size = sizeof table,
                                     .abi_major = ENGINE_PLUGIN_ABI_MAJOR,
                                     .abi_minor = ENGINE_PLUGIN_ABI_MINOR,
                                     .version = "1.0",
                                     .list_devices = list_devices,
                                     .open = open_context,
                                     .close = close_context,
                                     .supports = supports,
                                     .plan = plan,
                                     .load = load,
                                     .unload = unload,
                                     .reserve_state = reserve_state,
                                     .submit = submit,
                                     .wait = wait_for_step};
  (void)host_major, (void)host_minor;
  return &table;
}
