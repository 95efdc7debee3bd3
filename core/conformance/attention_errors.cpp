// An output is the sum of p_j * v_j. An error d_j of score j moves it by p_j * d_j * (v_j - output), and rounding p_j
// or v_j moves it by a part of p_j * v_j. Over a long context these shrink with the sum of p_j^2, so a single position
// that is left out still shows.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/conformance/error_model.hpp"

namespace engine::conformance {
namespace {

using Entry = AttentionErrors::Entry;

struct Head {
  const kit::op::Attention& op;
  size_t key_size;
  size_t value_size;
  size_t kv_head;
  const float* query;
  const float* query_variances;
  float sink;
  float rounding;  // the relative variance of a product of two operands
};

// In lanes of a fixed length, which the compiler vectorises.
template <typename Body>
void for_each_lane(size_t count, const Body& body) {
  size_t first = 0;
  for (; first + 4 <= count; first += 4) {
    for (size_t lane = 0; lane < 4; ++lane) body(first + lane, lane);
  }
  for (; first < count; ++first) body(first, 0);
}

struct Score {
  float value;
  float variance;
};

Score score_of(const Head& head, const Entry& entry) {
  const float* key = &entry.key[head.kv_head * head.key_size];
  const float* key_variances = &entry.key_variances[head.kv_head * head.key_size];
  float sums[4] = {};
  float variances[4] = {};
  for_each_lane(head.key_size, [&](size_t i, size_t lane) {
    const float product = head.query[i] * key[i];
    sums[lane] += product;
    variances[lane] += head.rounding * squared(product) + head.query_variances[i] * squared(key[i]) +
                       key_variances[i] * squared(head.query[i]);
  });
  const float score = head.op.scale * (sums[0] + sums[1] + sums[2] + sums[3]);
  const float variance = squared(head.op.scale) * (variances[0] + variances[1] + variances[2] + variances[3]);
  const float cap = head.op.soft_cap;
  if (cap == 0) return {score, variance};
  return {cap * std::tanh(score / cap), variance + squared(f32_error * cap)};
}

void head_variances(const Head& head, kit::Span<const Entry* const> entries, float* result) {
  std::vector<Score> scores;
  scores.reserve(entries.size());
  float largest = head.sink;
  for (const Entry* entry : entries) largest = std::max(largest, scores.emplace_back(score_of(head, *entry)).value);
  float total = std::exp(head.sink - largest);
  for (Score& score : scores) total += score.value = std::exp(score.value - largest);

  const size_t offset = head.kv_head * head.value_size;
  std::vector<float> output(head.value_size);
  for (size_t j = 0; j < entries.size(); ++j) {
    const float* value = &entries[j]->value[offset];
    const float p = scores[j].value / total;
    for_each_lane(head.value_size, [&](size_t i, size_t /*lane*/) { output[i] += p * value[i]; });
  }
  for (size_t j = 0; j < entries.size(); ++j) {
    const float* value = &entries[j]->value[offset];
    const float* inherited = &entries[j]->value_variances[offset];
    const float p = scores[j].value / total;
    const float scoring = squared(p) * scores[j].variance;
    const float rounding = head.rounding * squared(std::max(p, 0x1p-14F / total));  // f16 has no more digits below
    // Values may inherit errors that they share, and those do not average out.
    for_each_lane(head.value_size, [&](size_t i, size_t /*lane*/) {
      result[i] += scoring * squared(value[i] - output[i]) + rounding * squared(value[i]) + p * inherited[i];
    });
  }
  for (size_t i = 0; i < head.value_size; ++i) result[i] += head.rounding * squared(output[i]);
}

Entry entry_of(const kit::Call& call, const std::vector<Variances>& inputs, size_t row) {
  const auto part = [&](const float* rows, size_t input) {
    const size_t width = call.inputs[input].width;
    return std::vector<float>(rows + row * width, rows + (row + 1) * width);
  };
  return {part(call.inputs[1].floats(), 1), part(inputs[1].data(), 1), part(call.inputs[2].floats(), 2),
          part(inputs[2].data(), 2)};
}

// Each number of a head may be rounded to 8 bits against the head's largest.
void add_eight_bit_rounding(const std::vector<float>& numbers, size_t head_size, std::vector<float>& variances) {
  for (size_t first = 0; first < numbers.size(); first += head_size) {
    float largest = 0;
    for (size_t i = first; i < first + head_size; ++i) largest = std::max(largest, std::fabs(numbers[i]));
    for (size_t i = first; i < first + head_size; ++i) variances[i] += squared(largest / 127) / 12;
  }
}

}  // namespace

Entry& AttentionErrors::cached(uint32_t cache, const kit::Sequence& sequence, size_t index) {
  std::vector<Entry>& page = pages_[{cache, sequence.page_tables[model_.caches[cache].pool][index / page_size_]}];
  page.resize(page_size_);
  return page[index % page_size_];
}

void AttentionErrors::copy(const kit::Copy& copy) {
  for (uint32_t cache = 0; cache < model_.caches.size(); ++cache) {
    if (model_.caches[cache].pool == copy.pool) pages_[{cache, copy.destination}] = pages_[{cache, copy.source}];
  }
}

Variances AttentionErrors::variances_of(const kit::Call& call, const std::vector<Variances>& inputs) {
  const auto& op = std::get<kit::op::Attention>(call.node.op);
  const uint32_t cache = call.node.cache;
  const bool all_f32 = call.node.exact && (cache == kit::none || model_.caches[cache].element == "f32");
  const float rounding = 2 * squared(all_f32 ? f32_error : f16_error);
  const size_t key_size = call.inputs[0].width / op.heads;
  const size_t value_size = call.output.width / op.heads;
  Variances result(call.output.rows * call.output.width);
  size_t row = 0;
  for (const kit::Sequence& sequence : call.step.sequences) {
    const size_t past = cache == kit::none ? 0 : sequence.past;
    const size_t length = past + sequence.tokens;
    const size_t window = op.window == 0 ? length : op.window;
    std::vector<Entry> uncached(cache == kit::none ? length : 0);
    std::vector<const Entry*> entries(length);
    for (size_t index = past - std::min(past, window - 1); index < length; ++index) {
      Entry& entry = cache == kit::none ? uncached[index] : cached(cache, sequence, index);
      entries[index] = &entry;
      if (index < past || !call.input(1)) continue;
      entry = entry_of(call, inputs, row + index - past);
      if (cache == kit::none || model_.caches[cache].element != "q8") continue;
      add_eight_bit_rounding(entry.key, key_size, entry.key_variances);
      add_eight_bit_rounding(entry.value, value_size, entry.value_variances);
    }
    for (size_t index = past; index < length; ++index, ++row) {
      const size_t first = index - std::min(index, window - 1);
      const size_t end = op.causal ? index + 1 : std::min(length, index + window);
      for (size_t head = 0; head < op.heads; ++head) {
        const size_t query = (row * op.heads + head) * key_size;
        const float sink = call.input(3) ? call.inputs[3].floats()[head] : -std::numeric_limits<float>::infinity();
        head_variances({op, key_size, value_size, head / (op.heads / op.kv_heads), call.inputs[0].floats() + query,
                        &inputs[0][query], sink, rounding},
                       {&entries[first], end - first}, &result[(row * op.heads + head) * value_size]);
      }
    }
  }
  return result;
}

}  // namespace engine::conformance
