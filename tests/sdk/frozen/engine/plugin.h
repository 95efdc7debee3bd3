/* The plugin ABI of engine. Plain C99.
 *
 * A plugin gets the whole model once, as a small graph, and then only a description of each step. It owns every device
 * byte, weight layout and fusion. No device pointer crosses this boundary. docs/ops.md defines the ops with their
 * attributes and the precision allowed; docs/plugins.md has what a later minor version may change.
 *
 * Versions   Majors must match; the minor in use is the lower of the two sides'. Every struct but EngineArray starts
 *            with its own size and grows only past its old sizeof, never into padding. In a later field zero means the
 *            old behaviour: read a field beyond `size` as zero, and never write one. Ignore the fields that you do not
 *            know; the other side relies on one only if the minor in use has it.
 * Unknowns   A node is unsupported if anything about it is unknown to the plugin: its op, a flag, an attribute or that
 *            one's kind or value, an input past those of docs/ops.md, a value's type or axis, an encoding, or its
 *            cache's kind or element. The host ranks an unknown kind of device last, ignores unknown device flags, logs
 *            an unknown level as the nearest known one, and takes an unknown answer of `supports` for no. To both, any
 *            status but ENGINE_OK is a failure, whatever its reason.
 * Ownership  Unless a call says otherwise, all that an argument points to belongs to the caller and lives until the
 *            call returns. Neither side frees the other's memory. No argument or member is null unless it says so or
 *            stands for no elements. Strings, paths too, are UTF-8 and end in a zero.
 * Threads    Calls on one context never overlap, but may come from different threads. Calls on different contexts may
 *            overlap. A plugin may call EngineHost and EngineWeights from any thread, also from several at once.
 * Errors     A call that fails returns ENGINE_FAILED and fills in its EngineError. No exception, exit or abort crosses
 *            the boundary, and a plugin prints nothing.
 */
#ifndef ENGINE_PLUGIN_H
#define ENGINE_PLUGIN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ENGINE_PLUGIN_ABI_MAJOR 1
#define ENGINE_PLUGIN_ABI_MINOR 0

/* It has no effect on a program that only sees a declaration. */
#ifdef _WIN32
#define ENGINE_PLUGIN_EXPORT __declspec(dllexport)
#else
#define ENGINE_PLUGIN_EXPORT __attribute__((visibility("default")))
#endif

/* ---- Basics ---- */

typedef int32_t EngineStatus;
#define ENGINE_OK 0
#define ENGINE_FAILED 1

/* In place of an index: no value, cache, page or slot. */
#define ENGINE_NONE 0xFFFFFFFFu

/* An array of structs. Element i is at (const char*)data + i * stride. */
typedef struct EngineArray {
  const void* data;
  uint32_t count;
  uint32_t stride;
} EngineArray;

/* The caller owns it, zeroes it and sets `size`. */
typedef struct EngineError {
  uint32_t size;
  int32_t vendor_code; /* the driver's or library's own code, or 0 */
  char reason[64];     /* stable, in lower_snake_case: one of ENGINE_REASON_*, or the plugin's own */
  char message[1024];  /* what was being done and what was found */
  char remedy[512];    /* what the user can do, or empty */
} EngineError;

#define ENGINE_REASON_INVALID_ARGUMENT "invalid_argument" /* the caller broke a rule of this header */
#define ENGINE_REASON_INVALID_OPTION "invalid_option"     /* an unknown option, or a bad value for one */
#define ENGINE_REASON_UNSUPPORTED "unsupported"           /* an op, attribute, encoding or shape */
#define ENGINE_REASON_NO_DEVICE "no_device"               /* the machine has no such hardware; nothing is wrong */
#define ENGINE_REASON_NOT_BUILT "not_built"               /* the plugin's build tools were missing */
#define ENGINE_REASON_OUT_OF_MEMORY "out_of_memory"
#define ENGINE_REASON_DEVICE_LOST "device_lost" /* from here on only `close` works */
#define ENGINE_REASON_CANCELLED "cancelled"
#define ENGINE_REASON_INTERNAL "internal"

/* An option with its value, or a capability. */
typedef struct EngineProperty {
  uint32_t size;
  const char* name;
  const char* value;
} EngineProperty;

/* ---- What the host lends ---- */

#define ENGINE_LOG_DEBUG 0
#define ENGINE_LOG_INFO 1
#define ENGINE_LOG_WARNING 2

/* Lives until `list_devices` returns or, when given to `open`, until `close` returns. No member is null. */
typedef struct EngineHost {
  uint32_t size;
  uint32_t threads; /* the most threads to compute on; 0 leaves it to the plugin */
  void* self;
  const char* cache_folder; /* the plugin's own, for what can be rebuilt; it may not exist yet or be writable */
  const char* data_folder;  /* the user's engine data folder, where vendor libraries may be installed */
  void (*log)(void* self, int32_t level, const char* message);
  /* Names the vendor call that comes next, so that a crash or hang can be put down to it. `seconds` is how long that
   * call may take on a slow but healthy machine; 0 means no longer than usual. */
  void (*announce)(void* self, const char* call, uint32_t seconds);
  /* Nonzero asks the plugin to stop, and fail with ENGINE_REASON_CANCELLED. */
  int32_t (*progress)(void* self, const char* stage, uint64_t done, uint64_t total);
} EngineHost;

/* ---- Devices ---- */

#define ENGINE_DEVICE_CPU 0
#define ENGINE_DEVICE_INTEGRATED_GPU 1
#define ENGINE_DEVICE_DISCRETE_GPU 2
#define ENGINE_DEVICE_SOFTWARE 3 /* an emulated GPU; used only when named */

/* The user hid this card from the plugin, so the host does not choose it through another one either. */
#define ENGINE_DEVICE_FLAG_HIDDEN 1u

typedef struct EngineDevice {
  uint32_t size;
  int32_t kind;
  const char* name;
  const char* pci_address; /* "0000:01:00.0" in lower case, or null */
  uint8_t uuid[16];        /* all zero if unknown */
  uint64_t total_bytes;    /* 0 if unknown: the host then sets no bound of its own */
  uint64_t free_bytes;
  int32_t priority; /* among devices of one kind the highest wins; a vendor's own API says 100, a portable one 50 */
  uint32_t flags;
  uint32_t page_sizes;        /* the powers of two that a page may hold in tokens, or-ed together; 0 for any */
  uint32_t step_tokens;       /* the step size at which prefill runs best; 0 leaves it to the host */
  EngineArray capabilities;   /* EngineProperty, for people to read */
  const EngineError* problem; /* why it cannot be used, or null */
} EngineDevice;

typedef struct EngineLibrary {
  uint32_t size;
  const char* name;
  const char* path;
  const char* version;
} EngineLibrary;

/* Takes the findings of `list_devices`, on the calling thread, and copies them. */
typedef struct EngineReport {
  uint32_t size;
  void* self;
  void (*device)(void* self, const EngineDevice* device); /* the n-th one reported has index n */
  void (*library)(void* self, const EngineLibrary* library);
  void (*warning)(void* self, const EngineError* warning); /* the plugin runs, but worse than it could */
} EngineReport;

/* ---- The model ---- */

#define ENGINE_MAX_RANK 4

#define ENGINE_TYPE_F32 0
#define ENGINE_TYPE_I32 1

/* Only a value's leading axis varies from step to step. */
#define ENGINE_AXIS_NONE 0
#define ENGINE_AXIS_TOKENS 1
#define ENGINE_AXIS_WANTED 2
#define ENGINE_AXIS_SEQUENCES 3

/* A weight. Its rows run along the last dimension and are numbered through all the others. Each is a whole number of
 * its encoding's blocks. */
typedef struct EngineConstant {
  uint32_t size;
  uint32_t rank;
  int64_t dimensions[ENGINE_MAX_RANK]; /* outermost first */
  const char* name;
  const char* encoding; /* "f32", "bf16", "q4_k", ...; docs/ops.md gives the layouts */
} EngineConstant;

/* A dense row-major tensor: a constant, an input of the program, or the output of one node. */
typedef struct EngineValue {
  uint32_t size;
  int32_t type;                        /* F32 for a constant, whatever its encoding */
  int32_t axis;                        /* the varying axis in front of `dimensions`, if any */
  uint32_t rank;                       /* not counting the varying axis */
  int64_t dimensions[ENGINE_MAX_RANK]; /* outermost first */
  uint32_t constant;                   /* an index into the model's constants, or ENGINE_NONE */
} EngineValue;

#define ENGINE_ATTRIBUTE_INTEGER 0 /* a switch too, as 0 or 1 */
#define ENGINE_ATTRIBUTE_REAL 1
#define ENGINE_ATTRIBUTE_TEXT 2

/* Only the member of its kind counts. Those at their defaults are left out, so old plugins keep running old models. */
typedef struct EngineAttribute {
  uint32_t size;
  int32_t kind;
  const char* name;
  int64_t integer;
  double real;
  const char* text;
} EngineAttribute;

/* The node's activations may not be rounded below f32. */
#define ENGINE_NODE_FLAG_EXACT 1u

typedef struct EngineNode {
  uint32_t size;
  uint32_t flags;
  const char* op;
  const uint32_t* inputs; /* indices of values; ENGINE_NONE, or a shorter list, leaves optional ones out */
  const uint32_t* outputs;
  uint32_t input_count;
  uint32_t output_count;
  EngineArray attributes; /* EngineAttribute */
  uint32_t cache;         /* an index into the model's caches, or ENGINE_NONE */
} EngineNode;

typedef struct EngineProgram {
  uint32_t size;
  EngineArray values;     /* EngineValue */
  EngineArray nodes;      /* EngineNode, each after those that it reads */
  const uint32_t* inputs; /* indices of values */
  const uint32_t* outputs;
  uint32_t input_count;
  uint32_t output_count;
} EngineProgram;

#define ENGINE_CACHE_PAGED 0 /* keys and values for each token */
#define ENGINE_CACHE_SLOT 1  /* a recurrent state for each sequence */

/* State that outlives a step. The plugin owns its layout. */
typedef struct EngineCache {
  uint32_t size;
  int32_t kind;
  const char* element; /* the least precision allowed: "f32", "f16" or, if paged, "q8" */
  uint32_t pool;       /* paged: caches with one window size share a pool, and with it their page numbers */
  uint32_t heads;
  uint32_t key_size;   /* paged: elements a head and token; slot: rows a head */
  uint32_t value_size; /* paged: elements a head and token; slot: columns a head */
} EngineCache;

/* The programs share the constants and the caches. */
typedef struct EngineModel {
  uint32_t size;
  uint32_t pool_count;
  EngineArray constants; /* EngineConstant */
  EngineArray caches;    /* EngineCache */
  EngineArray programs;  /* EngineProgram */
} EngineModel;

/* Lives until `unload` returns, or `load` fails; by then the plugin has released all that it acquired. */
typedef struct EngineWeights {
  uint32_t size;
  void* self;
  /* Gives the rows back to back and read-only, as stored or decoded to f32. Stored rows may be unaligned. */
  EngineStatus (*acquire)(void* self, uint32_t constant, uint64_t first_row, uint64_t row_count, int32_t as_f32,
                          const void** data, EngineError* error);
  /* Lets the host drop them, so that repacking never holds a model twice. */
  void (*release)(void* self, uint32_t constant, uint64_t first_row, uint64_t row_count, const void* data);
} EngineWeights;

#define ENGINE_SUPPORT_NO 0
#define ENGINE_SUPPORT_REFERENCE 1 /* right but slow, on the host */
#define ENGINE_SUPPORT_NATIVE 2

/* No step goes past these. */
typedef struct EngineLimits {
  uint32_t size;
  uint32_t tokens;
  uint32_t wanted;
  uint32_t sequences;
  uint32_t context;   /* tokens in one sequence */
  uint32_t page_size; /* one that the device offers; it means nothing in a model without pools */
} EngineLimits;

/* Device memory. The caller owns it, zeroes it, and sets `size` and `page_bytes`. */
typedef struct EnginePlan {
  uint32_t size;
  uint64_t weight_bytes;
  uint64_t scratch_bytes;
  uint64_t driver_bytes;
  uint64_t slot_bytes;  /* for one slot, over all slot caches */
  uint64_t* page_bytes; /* for one page of each pool, over all its caches */
} EnginePlan;

typedef struct EngineStateSize {
  uint32_t size;
  uint32_t slots;
  const uint32_t* pages; /* for each pool */
} EngineStateSize;

/* ---- Steps ---- */

/* A run of a step's tokens. They take the cache indices from `past` on. */
typedef struct EngineSequence {
  uint32_t size;
  uint32_t tokens;
  uint32_t past;
  uint32_t source_slot;      /* ENGINE_NONE starts from zeros; no other sequence's destination, but may be its own */
  uint32_t destination_slot; /* no other sequence's; ENGINE_NONE in a model without slot caches */
  /* A table a pool, over past + tokens: index i is in page page_tables[pool][i / page_size], which may be ENGINE_NONE
   * if no window of the step reaches it. A page that the step writes appears once in its tables; others may repeat. */
  const uint32_t* const* page_tables;
} EngineSequence;

typedef struct EngineCopy {
  uint32_t size;
  uint32_t pool; /* ENGINE_NONE copies a slot */
  uint32_t source;
  uint32_t destination;
} EngineCopy;

/* Host memory of exactly a value's size in this step. */
typedef struct EngineBuffer {
  uint32_t size;
  void* data;
  uint64_t bytes;
} EngineBuffer;

/* The tokens of many sequences, packed without padding. A program with no varying axis takes no sequences. */
typedef struct EngineStep {
  uint32_t size;
  uint32_t program;
  EngineArray sequences;  /* EngineSequence */
  EngineArray copies;     /* EngineCopy, made in order before anything else */
  EngineArray inputs;     /* EngineBuffer, one for each of the program's inputs; only read */
  const uint32_t* wanted; /* the rows that `select_rows` keeps, ascending; there may be none */
  uint32_t wanted_count;
} EngineStep;

/* ---- The plugin ---- */

typedef struct EngineContext EngineContext;

typedef struct EngineOption {
  uint32_t size;
  const char* name;
  const char* description;
} EngineOption;

/* Lives as long as the process: the host never unloads a plugin. Only `extension` may be null. */
typedef struct EnginePlugin {
  uint32_t size;
  uint32_t abi_major; /* these three fields are the same in every major version */
  uint32_t abi_minor;
  const char* version; /* the plugin's own */
  EngineArray options; /* EngineOption: those that it takes */

  /* Reports every device seen, unusable ones too, and each vendor library. Fails if the plugin as a whole cannot run;
   * what was reported until then still counts. `options` holds EngineProperty. Usually runs in a process of its own, so
   * `open` must not depend on it having run, yet must number the devices alike for the same options. */
  EngineStatus (*list_devices)(const EngineHost* host, const EngineArray* options, const EngineReport* report,
                               EngineError* error);

  /* Makes a context on some devices; a plugin may refuse more than one. An unknown option is an error. */
  EngineStatus (*open)(const EngineHost* host, const EngineArray* options, const uint32_t* devices,
                       uint32_t device_count, EngineContext** context, EngineError* error);
  /* Unloads, if need be, and frees the context. */
  void (*close)(EngineContext* context);

  /* Gives ENGINE_SUPPORT_* for one node, judged by nothing but the node, its values with their constants, and its
   * cache. With ENGINE_SUPPORT_NO it fills in `why`. */
  int32_t (*supports)(EngineContext* context, const EngineModel* model, uint32_t program, uint32_t node,
                      EngineError* why);
  /* Says what `load` and `reserve_state` would take, without allocating it. */
  EngineStatus (*plan)(EngineContext* context, const EngineModel* model, const EngineLimits* limits, EnginePlan* plan,
                       EngineError* error);

  /* Pulls the weights, repacks and compiles. A context holds one model at a time; after a failure it holds none. */
  EngineStatus (*load)(EngineContext* context, const EngineModel* model, const EngineLimits* limits,
                       const EngineWeights* weights, EngineError* error);
  /* Drops the model, its state and any steps in flight. Does nothing if there is no model. */
  void (*unload)(EngineContext* context);
  /* Allocates the pages and slots, in place of any earlier ones; their contents are undefined. Comes before the first
   * step of a model with caches, and never while a step is in flight. */
  EngineStatus (*reserve_state)(EngineContext* context, const EngineStateSize* size, EngineError* error);

  /* Queues a step, copying what it needs. Steps run in order, and two may be in flight. A `submit`, `wait` or
   * `reserve_state` that is refused with ENGINE_REASON_INVALID_ARGUMENT changes nothing. */
  EngineStatus (*submit)(EngineContext* context, const EngineStep* step, EngineError* error);
  /* Waits for the oldest step in flight and fills `outputs`: an EngineBuffer for each of its program's outputs. */
  EngineStatus (*wait)(EngineContext* context, const EngineArray* outputs, EngineError* error);

  /* The table of an optional ability in exactly that version, valid until `close`, or null. It may be asked for before
   * `load`. Names that start with "engine." are this project's. */
  const void* (*extension)(EngineContext* context, const char* name, uint32_t version);
} EnginePlugin;

/* The one function that a plugin exports. It touches no driver, and returns its table whatever the host's version, so
 * that the host can name both. A plugin that serves several majors returns the table of the host's. */
ENGINE_PLUGIN_EXPORT const EnginePlugin* engine_plugin_entry(uint32_t host_major, uint32_t host_minor);
typedef const EnginePlugin* (*EnginePluginEntry)(uint32_t host_major, uint32_t host_minor);

#ifdef __cplusplus
}
#endif

#endif
