/* The sampling extension of the plugin ABI: logits stay on the device, and a sampled token can feed the next step
 * before the host has seen it. The rules of plugin.h hold here too.
 *
 * A row is sampled like this. Every filter is a threshold, so tokens with equal logits stay or go together.
 *  1. A NaN or +infinity among the logits sets `non_finite`, as does a row with no finite logit left after step 3.
 *  2. Each adjustment makes its token's logit (logit > 0 ? logit / factor : logit * factor) + offset.
 *  3. Tokens outside the mask go.
 *  4. At temperature 0 the largest logit wins, and the lowest token on a tie. Otherwise, with weight(token) =
 *     exp((logit - largest logit) / temperature):
 *  5. top_k keeps a token if fewer than top_k tokens have a greater logit.
 *  6. top_p keeps the tokens with the greatest logit, and any other if those with a greater one weigh less than top_p
 *     of all that step 5 kept.
 *  7. min_p keeps a token if its weight is at least min_p.
 *  8. The kept token with the largest log(weight) - log(-log(u)) wins, and the lowest on a tie. u is
 *     ((word >> 9) + 0.5) / 2^23, where word is number token % 4 of the Philox4x32-10 block with key `seed` and counter
 *     {token / 4, 0, low half of position, high half of position}.
 * Log probabilities are those of the logits as the model gave them, before step 2.
 *
 * A later minor version may give a row more fields, such as a penalty on the token that was fed. The host sets one only
 * if the minor in use has it, and asks `can_sample` first, so a plugin may know a field and still decline it.
 */
#ifndef ENGINE_PLUGIN_SAMPLING_H
#define ENGINE_PLUGIN_SAMPLING_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ENGINE_SAMPLING_EXTENSION "engine.sampling"
#define ENGINE_SAMPLING_VERSION 1

#define ENGINE_MAX_TOP_LOGPROBS 20 /* the most that `logprobs - 1` can be */

/* A bias and the penalties of one token. */
typedef struct EngineAdjustment {
  uint32_t size;
  uint32_t token;
  float factor; /* positive */
  float offset;
} EngineAdjustment;

typedef struct EngineSamplingRow {
  uint32_t size;
  float temperature;
  uint32_t top_k;    /* 0 keeps all */
  float top_p;       /* 1 keeps all */
  float min_p;       /* 0 keeps all */
  uint32_t logprobs; /* 0 for none; else the chosen token's, and those of the logprobs - 1 likeliest */
  uint64_t seed;
  uint64_t position;
  EngineArray adjustments; /* EngineAdjustment, each token at most once */
  const uint32_t* mask;    /* bit token % 32 of word token / 32 allows a token; null allows all */
} EngineSamplingRow;

typedef struct EngineSampling {
  uint32_t size;
  uint32_t output;  /* the program's output to sample, [wanted, vocabulary] */
  EngineArray rows; /* EngineSamplingRow, one for each wanted row */
  /* An I32 input of the program, or ENGINE_NONE. An element -1 - r of it stands for the token sampled for row r of the
   * step submitted just before. */
  uint32_t fed_input;
} EngineSampling;

/* The caller owns it, zeroes it and sets `size`. */
typedef struct EngineSample {
  uint32_t size;
  uint32_t token; /* in range even if `non_finite` is set */
  uint32_t non_finite;
  float logprob;
  uint32_t top_count;
  uint32_t top_tokens[ENGINE_MAX_TOP_LOGPROBS]; /* likeliest first, and the lowest token on a tie */
  float top_logprobs[ENGINE_MAX_TOP_LOGPROBS];
} EngineSample;

typedef struct EngineSamplingExtension {
  uint32_t size;
  /* Nonzero if the loaded model's rows can be sampled like this. If not, the host asks for the step's logits.
   * A plugin that samples any row also takes `fed_input`. */
  int32_t (*can_sample)(EngineContext* context, const EngineSamplingRow* row);
  /* As the plugin's own two calls, and in the same queue; a step submitted here is waited for here. The buffer of the
   * sampled output is empty. `samples` holds a writable EngineSample for each wanted row. */
  EngineStatus (*submit)(EngineContext* context, const EngineStep* step, const EngineSampling* sampling,
                         EngineError* error);
  EngineStatus (*wait)(EngineContext* context, const EngineArray* outputs, const EngineArray* samples,
                       EngineError* error);
} EngineSamplingExtension;

#ifdef __cplusplus
}
#endif

#endif
