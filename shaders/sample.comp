// Sampling as plugin_sampling.h defines it: a workgroup a row, and each thread every THREADS-th logit. A greedy row
// takes one pass. In later passes only threads whose best logit is still in play do any work. Bound by latency.
#version 460
#include "invocation.glsl"
#include "functions.glsl"
#include "reductions.glsl"

struct Row {
  uvec2 seed;
  uvec2 position;
  float temperature;
  float top_p;
  float min_p;
  uint top_k;
  uint first_adjustment;  // in words from the first row; each is a token, a factor and an offset
  uint adjustments;
};
layout(buffer_reference, buffer_reference_align = 8) readonly buffer Rows { Row at[]; };

layout(push_constant) uniform Parameters {
  Address logits;
  Address rows;
  Address samples;  // a token and a non-finite flag for each row
  Address host_samples;
  uint vocabulary;
  FIRST_WORKGROUP;
} p;

const uint MOST_CANDIDATES = 2048;
const uint IN_FLIGHT = 16;
shared uint candidates[MOST_CANDIDATES];
shared uint candidate_count;

CoherentFloats logits;
Row row;
float own_best, top;

// Unsigned integers in the order of the floats.
uint rank_of(float value) {
  const uint bits = value == 0 ? 0 : floatBitsToUint(value);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000u;
}

bool is_wild(float value) {
  return floatBitsToUint(value) << 1 >= 0xFF000000u && floatBitsToUint(value) != 0xFF800000u;
}

// The lowest token among those with the largest value. f32 holds every token exactly.
uint winner(float value, uint token) {
  const float best = workgroup_max(value);
  return uint(-workgroup_max(value == best ? -float(token) : -float(p.vocabulary - 1)));
}

#define EACH_OWN_TOKEN(rank) \
  for (uint token = rank_of(own_best) >= (rank) ? THREAD : p.vocabulary; token < p.vocabulary; token += THREADS)

const uint THREAD_BESTS = 0, CANDIDATES = 1, WHOLE_ROW = 2;

// The rank of the k-th largest, found bit by bit.
uint kth_rank(uint among) {
  uint rank = 0;
  for (uint bit = 1u << 31; bit != 0; bit >>= 1) {
    const uint trial = rank | bit;
    uint count = 0;
    if (among == THREAD_BESTS) {
      count = uint(rank_of(own_best) >= trial);
    } else if (among == CANDIDATES) {
      for (uint i = THREAD; i < candidate_count; i += THREADS) count += uint(candidates[i] >= trial);
    } else {
      EACH_OWN_TOKEN(trial) count += uint(rank_of(logits.at[token]) >= trial);
    }
    if (workgroup_sum(float(count)) >= float(row.top_k)) rank = trial;
  }
  return rank;
}

// No logit below the k-th best of the threads' bests is among the top k, which usually leaves few more than k.
uint top_k_rank() {
  if (THREAD == 0) candidate_count = 0;
  const uint bound = kth_rank(THREAD_BESTS);
  EACH_OWN_TOKEN(bound) {
    const uint rank = rank_of(logits.at[token]);
    if (rank < bound) continue;
    const uint place = atomicAdd(candidate_count, 1);
    if (place < MOST_CANDIDATES) candidates[place] = rank;
  }
  barrier();
  return kth_rank(candidate_count <= MOST_CANDIDATES ? CANDIDATES : WHOLE_ROW);
}

float weight_from(uint rank) {
  float sum = 0;
  EACH_OWN_TOKEN(rank) {
    const float logit = logits.at[token];
    if (rank_of(logit) >= rank) sum += exp((logit - top) / row.temperature);
  }
  return workgroup_sum(sum);
}

// -log(u). Vulkan's log has only absolute accuracy near 1, which is where the winners are.
float waiting_time(uint word) {
  const float u = (float(word >> 9) + 0.5) / 8388608, d = 1 - u;
  return d < 0.06 ? d * (1 + d * (1.0 / 2 + d * (1.0 / 3 + d * (1.0 / 4 + d * (1.0 / 5))))) : -log(u);
}

// The winner of the draw among the tokens from a rank up.
uint draw(uint rank) {
  const float hopeless = -20;  // the noise lies between -2.9 and 16.7
  float best = -INFINITY;
  uint best_token = 0;
  EACH_OWN_TOKEN(rank) {
    const float logit = logits.at[token], log_weight = logit == top ? 0 : (logit - top) / row.temperature;
    if (rank_of(logit) < rank || log_weight < hopeless || (logit != top && exp(log_weight) < row.min_p)) continue;
    const float score = log_weight - log(waiting_time(philox(row.seed, uvec4(token / 4, 0, row.position))[token % 4]));
    if (score > best) best = score, best_token = token;
  }
  return winner(best, best_token);
}

// The winner among more tokens than top-p keeps is, if it is kept, also the winner among those. If it is not, neither
// is any token below it. So no sort is needed, and a second draw is rare.
uint sample_row() {
  uint rank = row.top_k > 0 && row.top_k < p.vocabulary ? top_k_rank() : 0;
  const float budget = row.top_p < 1 ? row.top_p * weight_from(rank) : 0;
  while (true) {
    const uint token = draw(rank);
    if (row.top_p >= 1 || logits.at[token] == top) return token;
    rank = rank_of(logits.at[token]) + 1;
    if (weight_from(rank) < budget) return token;
  }
}

void main() {
  logits = CoherentFloats(advance(p.logits, WORKGROUP, 4 * p.vocabulary));
  row = Rows(p.rows).at[WORKGROUP];
  bool wild = false;
  for (uint i = THREAD; i < row.adjustments; i += THREADS) {
    const uint first = row.first_adjustment + 3 * i, token = Words(p.rows).at[first];
    const float logit = logits.at[token], factor = Floats(p.rows).at[first + 1];
    precise float adjusted = (logit > 0 ? logit / factor : logit * factor) + Floats(p.rows).at[first + 2];
    wild = wild || is_wild(logit);
    logits.at[token] = adjusted;
  }
  memoryBarrierBuffer();
  barrier();

  own_best = -INFINITY;
  uint token = 0;
  for (uint first = THREAD; first < p.vocabulary; first += IN_FLIGHT * THREADS) {
    float loaded[IN_FLIGHT];
    UNROLL for (uint i = 0; i < IN_FLIGHT; ++i) {
      loaded[i] = logits.at[first + i * THREADS < p.vocabulary ? first + i * THREADS : first];
    }
    UNROLL for (uint i = 0; i < IN_FLIGHT; ++i) {
      wild = wild || is_wild(loaded[i]);
      if (loaded[i] > own_best) own_best = loaded[i], token = first + i * THREADS;
    }
  }
  top = workgroup_max(own_best);
  token = winner(own_best, token);
  const bool non_finite = workgroup_max(float(wild)) > 0 || floatBitsToUint(top) == 0xFF800000u;
  if (row.temperature > 0 && !non_finite) token = sample_row();
  if (THREAD < 2) {
    const uint word = THREAD == 0 ? token : uint(non_finite);
    WritableWords(p.samples).at[2 * WORKGROUP + THREAD] = word;
    WritableWords(p.host_samples).at[2 * WORKGROUP + THREAD] = word;
  }
}
