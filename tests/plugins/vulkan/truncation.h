/* Rewrites SPIR-V so that packHalf2x16 truncates, as it does on AMD's cards and not on lavapipe. */
#pragma once

#include <stdint.h>
#include <string.h>

enum { OP_EXT_INST = 12, OP_TYPE_INT = 21, OP_TYPE_FLOAT = 22, OP_TYPE_VECTOR = 23, OP_CONSTANT = 43 };
enum { OP_CONSTANT_COMPOSITE = 44, OP_FUNCTION = 54, OP_BITCAST = 124, OP_BITWISE_AND = 199, PACK_HALF_2X16 = 58 };
enum { HEADER_WORDS = 5, NEXT_ID = 3, MOST_GROWTH = 4 };

static uint32_t* put_instruction(uint32_t* out, uint32_t op, const uint32_t* operands, size_t bytes) {
  *out = (uint32_t)(1 + bytes / 4) << 16 | op;
  memcpy(out + 1, operands, bytes);
  return out + 1 + bytes / 4;
}

#define PUT(op, ...) out = put_instruction(out, op, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))

/* `result` has room for MOST_GROWTH times the words. Returns how many it got. */
static size_t truncate_halves(const uint32_t* code, size_t words, uint32_t* result) {
  uint32_t word = 0, real = 0, word_pair = 0, real_pair = 0, masks = 0;
  memcpy(result, code, sizeof *code * HEADER_WORDS);
  uint32_t* out = result + HEADER_WORDS;
  for (const uint32_t* in = code + HEADER_WORDS; in < code + words; in += *in >> 16) {
    const uint32_t op = *in & 0xFFFF;
    if (op == OP_TYPE_INT && in[2] == 32 && in[3] == 0) word = in[1];
    if (op == OP_TYPE_FLOAT && in[2] == 32) real = in[1];
    if (op == OP_TYPE_VECTOR && in[2] == word && in[3] == 2) word_pair = in[1];
    if (op == OP_TYPE_VECTOR && in[2] == real && in[3] == 2) real_pair = in[1];
    if (op == OP_FUNCTION && masks == 0) {
      const uint32_t mask = result[NEXT_ID]++;
      masks = result[NEXT_ID]++;
      PUT(OP_CONSTANT, word, mask, 0xFFFFE000U);
      PUT(OP_CONSTANT_COMPOSITE, word_pair, masks, mask, mask);
    }
    if (op == OP_EXT_INST && in[4] == PACK_HALF_2X16) {
      const uint32_t id = result[NEXT_ID];
      result[NEXT_ID] += 3;
      PUT(OP_BITCAST, word_pair, id, in[5]);
      PUT(OP_BITWISE_AND, word_pair, id + 1, id, masks);
      PUT(OP_BITCAST, real_pair, id + 2, id + 1);
      PUT(OP_EXT_INST, in[1], in[2], in[3], in[4], id + 2);
    } else {
      out = put_instruction(out, op, in + 1, sizeof *in * ((*in >> 16) - 1));
    }
  }
  return (size_t)(out - result);
}
