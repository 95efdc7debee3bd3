#include "attention.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <new>

#include "products.hpp"
#include "spread.hpp"

namespace engine::kit {
namespace {

// The key and the value of one token, for all heads.
struct Entry {
  const float* key;
  const float* value;
};

// One head of the query in `row`, which has index `index` among the entries.
void attend(const Call& call, const std::vector<Entry>& entries, size_t row, size_t index, size_t head) {
  const auto& op = std::get<op::Attention>(call.node.op);
  const size_t key_size = call.inputs[0].width / op.heads;
  const size_t value_size = call.output.width / op.heads;
  const size_t kv_head = head / (op.heads / op.kv_heads);
  const size_t window = op.window == 0 ? entries.size() : op.window;
  const size_t first = index - std::min(index, window - 1);
  const size_t end = op.causal ? index + 1 : std::min(entries.size(), index + window);
  const Tensor sinks = call.input(3);
  const float sink = sinks ? sinks.floats()[head] : -std::numeric_limits<float>::infinity();

  const float* query = call.inputs[0].row(row) + head * key_size;
  std::vector<float> scores(end - first);
  float largest = sink;
  for (size_t j = first; j < end; ++j) {
    const float score = op.scale * dot(query, entries[j].key + kv_head * key_size, key_size);
    scores[j - first] = op.soft_cap == 0 ? score : op.soft_cap * std::tanh(score / op.soft_cap);
    largest = std::max(largest, scores[j - first]);
  }
  float* out = call.output.row(row) + head * value_size;
  std::fill_n(out, value_size, 0.0F);
  float total = std::exp(sink - largest);
  for (size_t j = first; j < end; ++j) {
    const float weight = std::exp(scores[j - first] - largest);
    total += weight;
    add_scaled(out, weight, entries[j].value + kv_head * value_size, value_size);
  }
  for (size_t i = 0; i < value_size; ++i) out[i] /= total;
}

// Appends a sequence's keys and values, and lists all of its entries that a window reaches.
std::vector<Entry> gather(const Call& call, PagedCache* cache, const Sequence& sequence, size_t first_row) {
  const auto& op = std::get<op::Attention>(call.node.op);
  const Tensor key = call.input(1);
  const Tensor value = call.input(2);
  std::vector<Entry> entries;
  if (cache == nullptr) {
    for (size_t i = 0; i < sequence.tokens; ++i) entries.push_back({key.row(first_row + i), value.row(first_row + i)});
    return entries;
  }
  const size_t key_width = call.inputs[0].width / op.heads * op.kv_heads;
  entries.resize(size_t{sequence.past} + sequence.tokens);
  const size_t first = op.window == 0 ? 0 : sequence.past - std::min(sequence.past, op.window - 1);
  for (size_t index = first; index < entries.size(); ++index) {
    float* token = cache->token(sequence, index);
    entries[index] = {token, token + key_width};
    if (!key || index < sequence.past) continue;
    const size_t row = first_row + index - sequence.past;
    std::copy_n(key.row(row), key.width, token);
    std::copy_n(value.row(row), value.width, token + key_width);
  }
  return entries;
}

}  // namespace

PagedCache::PagedCache(const Cache& shape, uint32_t page_size, uint32_t page_count)
    : pool_(shape.pool), page_size_(page_size), token_floats_(token_floats(shape)) {
  const size_t tokens = page_size_ * page_count;
  if (tokens > SIZE_MAX / token_floats_) throw std::bad_alloc();
  pages_.reset(new float[tokens * token_floats_]);
}

float* PagedCache::token(const Sequence& sequence, size_t index) const {
  const size_t page = sequence.page_tables[pool_][index / page_size_];
  return &pages_[(page * page_size_ + index % page_size_) * token_floats_];
}

void PagedCache::copy_page(uint32_t source, uint32_t destination) {
  const size_t floats = page_size_ * token_floats_;
  std::memmove(&pages_[destination * floats], &pages_[source * floats], floats * sizeof(float));
}

void run_attention(const Call& call, PagedCache* cache) {
  const size_t heads = std::get<op::Attention>(call.node.op).heads;
  size_t first_row = 0;
  for (const Sequence& sequence : call.step.sequences) {
    const std::vector<Entry> entries = gather(call, cache, sequence, first_row);
    const size_t past = entries.size() - sequence.tokens;
    spread(heads, sequence.tokens * entries.size() * call.output.width, [&](size_t first_head, size_t end_head) {
      for (size_t head = first_head; head < end_head; ++head) {
        for (size_t i = 0; i < sequence.tokens; ++i) attend(call, entries, first_row + i, past + i, head);
      }
    });
    first_row += sequence.tokens;
  }
}

}  // namespace engine::kit
