// Lists a step's choices (row * top_k + rank) by expert, each expert's in whole tiles, for the tiled products. One
// workgroup; bound by latency. The order within an expert varies from run to run, and no result depends on it.
#version 460
#include "invocation.glsl"

layout(constant_id = 2) const uint EXPERTS = 1;

layout(push_constant) uniform Parameters {
  Address ids;
  Address places;  // a choice and its expert for each, or NOBODY
  uint choices;
  uint place_count;
  uint tile_tokens;
  FIRST_WORKGROUP;
} p;

shared uint next_place[EXPERTS];
shared uint taken_places;

void main() {
  CoherentWords places = CoherentWords(p.places);
  for (uint i = THREAD; i < EXPERTS; i += THREADS) next_place[i] = 0;
  for (uint i = THREAD; i < p.place_count; i += THREADS) places.at[2 * i] = NOBODY;
  if (THREAD == 0) taken_places = 0;
  memoryBarrierBuffer();
  barrier();
  for (uint choice = THREAD; choice < p.choices; choice += THREADS) {
    const uint id = Words(p.ids).at[choice];
    if (id < EXPERTS) atomicAdd(next_place[id], 1);
  }
  barrier();
  for (uint i = THREAD; i < EXPERTS; i += THREADS) {
    next_place[i] = atomicAdd(taken_places, divide_up(next_place[i], p.tile_tokens) * p.tile_tokens);
  }
  barrier();
  for (uint choice = THREAD; choice < p.choices; choice += THREADS) {
    const uint id = Words(p.ids).at[choice];
    if (id >= EXPERTS) continue;
    const uint place = atomicAdd(next_place[id], 1);
    places.at[2 * place] = choice;
    places.at[2 * place + 1] = id;
  }
}
