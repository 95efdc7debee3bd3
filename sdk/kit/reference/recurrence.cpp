// The ops with a slot cache. Each copies a sequence's source slot to its destination and then works there.
#include "recurrence.hpp"

#include <algorithm>
#include <cmath>
#include <new>
#include <numeric>

#include "products.hpp"
#include "spread.hpp"

namespace engine::kit {
namespace {

float* start_state(const Call& call, const Sequence& sequence, size_t elements) {
  float* state = call.slots + sequence.destination_slot * elements;
  if (sequence.source_slot == none) {
    std::fill_n(state, elements, 0.0F);
  } else if (sequence.source_slot != sequence.destination_slot) {
    std::copy_n(call.slots + sequence.source_slot * elements, elements, state);
  }
  return state;
}

// One head of one token.
void advance_delta(const Call& call, const op::GatedDelta& op, size_t row, size_t head, float* state) {
  const size_t value_size = call.output.width / op.heads;
  const size_t key_width = size_t{op.key_heads} * op.key_size;
  const size_t key_head = op.tiled ? head % op.key_heads : head / (op.heads / op.key_heads);
  const float* query = call.inputs[0].row(row) + key_head * op.key_size;
  const float* key = query + key_width;
  const float* value = call.inputs[0].row(row) + 2 * key_width + head * value_size;
  const float query_factor = op.scale / std::sqrt(dot(query, query, op.key_size) + op.epsilon);
  const float key_factor = 1 / std::sqrt(dot(key, key, op.key_size) + op.epsilon);
  const float* gates = call.inputs[1].row(row);
  const float strength = apply(Function::sigmoid, gates[head]);
  const float step = apply(Function::softplus, gates[op.heads + head] + call.inputs[3].floats()[head]);
  const float decay = std::exp(call.inputs[2].floats()[head] * step);

  for (size_t i = 0; i < op.key_size * value_size; ++i) state[i] *= decay;
  std::vector<float> error(value, value + value_size);
  for (size_t i = 0; i < op.key_size; ++i) {
    add_scaled(error.data(), -key[i] * key_factor, state + i * value_size, value_size);
  }
  float* out = call.output.row(row) + head * value_size;
  std::fill_n(out, value_size, 0.0F);
  for (size_t i = 0; i < op.key_size; ++i) {
    add_scaled(state + i * value_size, key[i] * key_factor * strength, error.data(), value_size);
    add_scaled(out, query[i] * query_factor, state + i * value_size, value_size);
  }
}

}  // namespace

void run_causal_conv(const Call& call, const op::CausalConv& op) {
  const Tensor& x = call.inputs[0];
  const Tensor& weight = call.inputs[1];
  const Tensor bias = call.input(2);
  const size_t kept = weight.width - 1;
  size_t row = 0;
  for (const Sequence& sequence : call.step.sequences) {
    float* earlier = start_state(call, sequence, kept * x.width);
    for (const size_t end = row + sequence.tokens; row < end; ++row) {
      for (size_t channel = 0; channel < x.width; ++channel) {
        const float* taps = weight.row(channel);
        float sum = bias ? bias.floats()[channel] : 0;
        for (size_t tap = 0; tap < kept; ++tap) sum += taps[tap] * earlier[tap * x.width + channel];
        call.output.row(row)[channel] = apply(op.function, sum + taps[kept] * x.row(row)[channel]);
      }
      std::copy_n(x.row(row), x.width, std::copy(earlier + x.width, earlier + kept * x.width, earlier));
    }
  }
}

void run_gated_delta(const Call& call, const op::GatedDelta& op) {
  const size_t elements = op.key_size * call.output.width;
  size_t first_row = 0;
  for (const Sequence& sequence : call.step.sequences) {
    float* state = start_state(call, sequence, elements);
    spread(op.heads, 4 * elements * sequence.tokens, [&](size_t first_head, size_t end_head) {
      for (size_t head = first_head; head < end_head; ++head) {
        for (size_t i = 0; i < sequence.tokens; ++i) {
          advance_delta(call, op, first_row + i, head, state + head * (elements / op.heads));
        }
      }
    });
    first_row += sequence.tokens;
  }
}

SlotStore::SlotStore(const Model& model) : memory_(model.caches.size()) {
  for (const Cache& cache : model.caches)
    elements_.push_back(cache.kind == CacheKind::slot ? cache.slot_elements() : 0);
}

size_t SlotStore::slot_bytes() const {
  return std::accumulate(elements_.begin(), elements_.end(), size_t{0}) * sizeof(float);
}

void SlotStore::reserve(uint32_t slots) {
  for (size_t i = 0; i < elements_.size(); ++i) {
    if (elements_[i] == 0) continue;
    if (slots > SIZE_MAX / elements_[i]) throw std::bad_alloc();
    memory_[i].reset();
    memory_[i].reset(new float[slots * elements_[i]]);
  }
}

void SlotStore::copy(const Copy& copy) {
  if (copy.pool != none || copy.source == copy.destination) return;
  for (size_t i = 0; i < elements_.size(); ++i) {
    if (elements_[i] == 0) continue;
    std::copy_n(&memory_[i][copy.source * elements_[i]], elements_[i], &memory_[i][copy.destination * elements_[i]]);
  }
}

}  // namespace engine::kit
