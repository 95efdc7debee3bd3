/* The timing extension of the plugin ABI: where the time of a step goes. The rules of plugin.h hold here too.
 *
 * Timing may slow steps down, but changes none of their results. It ends at `unload`.
 */
#ifndef ENGINE_PLUGIN_TIMING_H
#define ENGINE_PLUGIN_TIMING_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ENGINE_TIMING_EXTENSION "engine.timing"
#define ENGINE_TIMING_VERSION 1

/* A node, or a group of nodes that the plugin runs as one. The host adds up those with equal names. */
typedef struct EngineTiming {
  uint32_t size;
  const char* name; /* for people to read, such as "rms_norm+linear q4_k 4096x6144" */
  uint64_t runs;
  double seconds; /* on the device, over all runs */
  uint64_t bytes; /* of weights read, over all runs */
} EngineTiming;

/* Both calls need a loaded model with no step in flight. */
typedef struct EngineTimingExtension {
  uint32_t size;
  /* Times every step from now on, from zero. Fails with ENGINE_REASON_UNSUPPORTED if the plugin cannot. */
  EngineStatus (*start)(EngineContext* context, EngineError* error);
  /* Ends what `start` began, and sets `timings` to an array of EngineTiming. The array and its names belong to the
   * plugin, and live until the next call on the context. */
  EngineStatus (*stop)(EngineContext* context, EngineArray* timings, EngineError* error);
} EngineTimingExtension;

#ifdef __cplusplus
}
#endif

#endif
