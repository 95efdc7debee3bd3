// Puts a step's keys and values in their pages: a workgroup a token. Bound by memory.
#version 460
#include "invocation.glsl"
#include "attention.glsl"

void main() {
  const uint token = WORKGROUP;
  const Sequence sequence = sequence_at(sequence_of_block(token, 1, 1));
  const uint index = sequence.past + token - sequence.first_token;
  for (uint job = gl_SubgroupID; job < KV_HEADS * (KEY_RUNS + VALUE_RUNS); job += SUBGROUPS) {
    const uint kv_head = job % KV_HEADS, run = job / KV_HEADS;
    const Address page = page_of(sequence, index, kv_head);
    if (run < KEY_RUNS) {
      const uint element = run * RUN + 2 * LANE;
      const vec2 pair = key_pair(token, kv_head, element);
      if (element < KEY_WIDTH) store_pair(page, key_start(index) + element, pair);
    } else {
      const uint element = (run - KEY_RUNS) * RUN + 2 * LANE;
      if (element < VALUE_WIDTH) store_pair(page, value_start(index) + element, value_pair(token, kv_head, element));
    }
  }
}
