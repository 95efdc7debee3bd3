#include "attention.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

namespace engine::cpu {
namespace {

/// The queries in a job. With their scores and outputs they stay in the L1 cache, and they fill every tier's tiles.
constexpr size_t job_queries = 48;
/// A lone token's keys are split by their count alone, so that the bits do not depend on the threads.
constexpr size_t least_split_keys = 256;
constexpr size_t most_splits = 16;
constexpr size_t temporary_page_size = 64;

/// What a block's jobs work in.
struct Shape {
  size_t group;       ///< the query heads of a KV head
  size_t job_tokens;  ///< at most
  size_t queries;     ///< in a job, at most
  size_t output_size;

  Shape(const kit::AttentionBlock& block, const Kernels& kernels)
      : group(block.op.heads / block.op.kv_heads),
        job_tokens(std::max<size_t>(1, job_queries / group)),
        queries(job_tokens * group),
        output_size(round_up(block.value_size, kernels.strip_rows)) {}

  /// A job's outputs, then its softmax states.
  size_t result_floats(size_t count) const { return round_up(count * (output_size + 2), cache_line_bytes / 4); }
};

/// Holds the keys and values of an attention that has no cache.
KvCache temporary_cache(const kit::AttentionBlock& block, const Kernels& kernels) {
  return {{kit::CacheKind::paged, "f32", 0, block.op.kv_heads, block.key_size, block.value_size},
          temporary_page_size,
          kernels};
}

size_t temporary_pages(const kit::Counts& counts) { return counts.tokens / temporary_page_size + counts.sequences; }

class AttentionRun {
 public:
  AttentionRun(const kit::AttentionBlock& block, const Frame& frame, const Workspace& workspace, const KvCache* cache,
               RotationTables& rotations)
      : block_(block),
        frame_(frame),
        kernels_(frame.kernels),
        workspace_(workspace),
        shape_(block, kernels_),
        cache_(cache == nullptr ? temporary_cache(block, kernels_) : *cache),
        queries_(block.query, block.key_size, frame, rotations),
        split_results_(reinterpret_cast<float*>(workspace.shared)) {
    if (block.key.input != kit::none) {
      keys_.emplace(block.key, block.key_size, frame, rotations);
      values_.emplace(kit::HeadInput{block.value, block.value_norm}, block.value_size, frame, rotations);
    }
    if (block.cache == kit::none) {
      temporary_table_.resize(temporary_pages(frame.counts));
      std::iota(temporary_table_.begin(), temporary_table_.end(), 0);
      cache_.place(workspace.shared, temporary_table_.size());
      split_results_ += temporary_table_.size() * cache_.page_bytes() / sizeof(float);
    }
    plan_jobs();
  }

  void run() const {
    ThreadPool& pool = frame_.pool;
    const size_t heads = block_.op.kv_heads;
    if (keys_) {
      // Tokens share cache lines of the keys, so a thread takes a head's tokens together.
      const size_t grain = frame_.counts.tokens <= 4 ? pieces_.size() * heads : 1;
      pool.run(pieces_.size() * heads, grain, [this](size_t job, unsigned thread) {
        append(pieces_[job % pieces_.size()], job / pieces_.size(), workspace_.floats_of(thread));
      });
    }
    pool.run(pieces_.size() * heads, [this](size_t job, unsigned thread) {
      attend(pieces_[job % pieces_.size()], job / pieces_.size(), workspace_.floats_of(thread));
    });
    pool.run(split_tokens_.size() * heads, row_grain(most_splits * shape_.group * shape_.output_size),
             [&](size_t job, unsigned /*thread*/) { merge(pieces_[split_tokens_[job / heads]], job % heads); });
  }

 private:
  /// Some tokens of a sequence against some of its keys: a job for each KV head.
  struct Piece {
    const uint32_t* pages;
    size_t length;     ///< of the sequence, after this step
    size_t first_row;  ///< in the step
    Range tokens;      ///< as cache indices
    Range keys;
    size_t split = 0;
    size_t splits = 1;
    size_t first_result = 0;  ///< of a split token's results, which are [KV head][split]
  };

  /// The unnormalised outputs of a job's queries, which are [token][head of the group].
  struct Result {
    float* outputs;
    SoftmaxState* states;
  };

  Result result_at(float* memory, size_t queries) const {
    return {memory, reinterpret_cast<SoftmaxState*>(memory + queries * shape_.output_size)};
  }

  Result split_result(const Piece& piece, size_t head, size_t split) const {
    const size_t index = piece.first_result + head * piece.splits + split;
    return result_at(split_results_ + index * shape_.result_floats(shape_.group), shape_.group);
  }

  Range visible_keys(size_t token, size_t length) const {
    const size_t window = block_.op.window == 0 ? length : block_.op.window;
    return {token + 1 - std::min(token + 1, window), block_.op.causal ? token + 1 : std::min(length, token + window)};
  }

  void plan_jobs() {
    size_t row = 0;
    size_t results = 0;
    const uint32_t* next_temporary = temporary_table_.data();
    for (const kit::Sequence& sequence : frame_.step.sequences) {
      const bool cached = block_.cache != kit::none;
      const size_t past = cached ? sequence.past : 0;
      const size_t length = past + sequence.tokens;
      const uint32_t* pages = cached ? sequence.page_tables[cache_.pool()].data() : next_temporary;
      if (!cached) next_temporary += divide_up(length, temporary_page_size);

      for (size_t first = past; first < length; first += shape_.job_tokens) {
        const Range tokens = {first, std::min(first + shape_.job_tokens, length)};
        const Range keys = {visible_keys(first, length).begin, visible_keys(tokens.end - 1, length).end};
        const size_t count = keys.end - keys.begin;
        const size_t span = sequence.tokens > 1 ? count : round_up(divide_up(count, most_splits), least_split_keys);
        const size_t splits = divide_up(count, span);
        if (splits > 1) split_tokens_.push_back(pieces_.size());
        for (size_t split = 0; split < splits; ++split) {
          const size_t begin = keys.begin + split * span;
          pieces_.push_back({pages,
                             length,
                             row + first - past,
                             tokens,
                             {begin, std::min(begin + span, keys.end)},
                             split,
                             splits,
                             results});
        }
        if (splits > 1) results += splits * block_.op.kv_heads;
      }
      row += sequence.tokens;
    }
  }

  void append(const Piece& piece, size_t head, float* memory) const {
    if (piece.split != 0) return;
    float* spare = memory + std::max(block_.key_size, block_.value_size);
    for (size_t token = piece.tokens.begin, row = piece.first_row; token < piece.tokens.end; ++token, ++row) {
      const KvCache::Slot slot = {head, piece.pages[token / cache_.page_size()], token % cache_.page_size()};
      keys_->read(row, head, memory);
      cache_.store_key(slot, memory, spare);
      values_->read(row, head, memory);
      cache_.store_value(slot, memory, spare);
    }
  }

  /// Scaled queries as the activations of a product: [slab][query].
  void read_queries(const Piece& piece, size_t head, size_t count, float* queries, float* spare) const {
    for (size_t query = 0; query < count; ++query) {
      queries_.read(piece.first_row + query / shape_.group, head * shape_.group + query % shape_.group, spare);
      for (size_t first = 0, slot = query; first < block_.key_size; first += float_slab, slot += count) {
        const size_t elements = std::min(float_slab, block_.key_size - first);
        kernels_.identity(spare + first, elements, {1, block_.op.scale}, queries + slot * float_stride);
      }
    }
  }

  void attend(const Piece& piece, size_t head, float* memory) const {
    const size_t count = (piece.tokens.end - piece.tokens.begin) * shape_.group;
    float* scores = memory;
    float* queries = scores + count * float_stride;
    float* rest = queries + divide_up(block_.key_size, float_slab) * count * float_stride;
    read_queries(piece, head, count, queries, rest);

    const Result result = result_at(rest, count);
    std::fill_n(result.outputs, count * shape_.output_size, 0.0F);
    std::fill_n(result.states, count, SoftmaxState{-FLT_MAX, 0});
    const size_t page_size = cache_.page_size();
    for (size_t page = piece.keys.begin / page_size; page * page_size < piece.keys.end; ++page) {
      attend_page(piece, {head, piece.pages[page], 0}, page * page_size, queries, scores, result);
    }

    if (piece.splits == 1) return finish(piece, head, result);
    std::copy_n(rest, shape_.result_floats(count), split_result(piece, head, piece.split).outputs);
  }

  /// `origin` is the cache index of the page's first token.
  void attend_page(const Piece& piece, KvCache::Slot slot, size_t origin, const float* queries, float* scores,
                   const Result& result) const {
    const size_t count = (piece.tokens.end - piece.tokens.begin) * shape_.group;
    const size_t strip = kernels_.strip_rows;
    const auto multiply = cache_.kernels().multiply;
    const auto bytes = [](const float* floats) { return reinterpret_cast<const std::byte*>(floats); };
    const Range keys = {std::max(piece.keys.begin, origin) - origin,
                        std::min(piece.keys.end - origin, cache_.page_size())};
    const Range scored = {keys.begin / strip * strip, round_up(keys.end, strip)};

    for (slot.token = scored.begin; slot.token < scored.end; slot.token += strip) {
      for (size_t first = 0; first < block_.key_size; first += float_slab) {
        multiply({cache_.keys(slot, first), bytes(queries + first / float_slab * count * float_stride),
                  std::min(float_slab, block_.key_size - first), count, scores + slot.token, float_stride, first == 0});
      }
    }

    const auto in_page = [&](size_t key) { return std::clamp(key, origin + keys.begin, origin + keys.end) - origin; };
    for (size_t token = piece.tokens.begin, query = 0; token < piece.tokens.end; ++token, query += shape_.group) {
      const Range visible = visible_keys(token, piece.length);
      kernels_.softmax_steps({shape_.group,
                              scores + query * float_stride,
                              scored,
                              {in_page(visible.begin), in_page(visible.end)},
                              block_.op.soft_cap,
                              result.states + query,
                              result.outputs + query * shape_.output_size,
                              shape_.output_size,
                              cache_.key_scales(slot),
                              cache_.value_scales(slot)});
    }

    slot.token = keys.begin;
    for (size_t first = 0; first < shape_.output_size; first += strip) {
      multiply({cache_.values(slot, first), bytes(scores + keys.begin), keys.end - keys.begin, count,
                result.outputs + first, shape_.output_size});
    }
  }

  /// Writes a query's output from the results of all its splits.
  template <typename ResultOf>
  void write_output(const Piece& piece, size_t head, size_t query, const ResultOf& result_of) const {
    const size_t query_head = head * shape_.group + query % shape_.group;
    const float* sinks = frame_.floats(block_.sinks);
    float maximum = sinks == nullptr ? -FLT_MAX : sinks[query_head];
    for (size_t split = 0; split < piece.splits; ++split) {
      maximum = std::max(maximum, result_of(split).states[query].maximum);
    }
    float sum = sinks == nullptr ? 0 : std::exp(sinks[query_head] - maximum);
    float weights[most_splits];
    for (size_t split = 0; split < piece.splits; ++split) {
      const SoftmaxState& state = result_of(split).states[query];
      weights[split] = std::exp(state.maximum - maximum);
      sum += weights[split] * state.sum;
    }

    const size_t row = piece.first_row + query / shape_.group;
    float* out = frame_.floats(block_.output) + (row * block_.op.heads + query_head) * block_.value_size;
    std::fill_n(out, block_.value_size, 0.0F);
    for (size_t split = 0; split < piece.splits; ++split) {
      kernels_.add_scaled(result_of(split).outputs + query * shape_.output_size, weights[split] / sum,
                          block_.value_size, out);
    }
  }

  void finish(const Piece& piece, size_t head, const Result& result) const {
    for (size_t query = 0; query < (piece.tokens.end - piece.tokens.begin) * shape_.group; ++query) {
      write_output(piece, head, query, [&](size_t /*split*/) { return result; });
    }
  }

  void merge(const Piece& piece, size_t head) const {
    for (size_t query = 0; query < shape_.group; ++query) {
      write_output(piece, head, query, [&](size_t split) { return split_result(piece, head, split); });
    }
  }

  const kit::AttentionBlock& block_;
  const Frame& frame_;
  const Kernels& kernels_;
  const Workspace& workspace_;
  Shape shape_;
  KvCache cache_;
  HeadReader queries_;
  std::optional<HeadReader> keys_;
  std::optional<HeadReader> values_;
  float* split_results_;
  std::vector<uint32_t> temporary_table_;
  std::vector<Piece> pieces_;
  std::vector<size_t> split_tokens_;  ///< the first piece of each
};

}  // namespace

WorkspaceSize attention_workspace(const kit::AttentionBlock& block, const kit::Limits& limits, const Kernels& kernels) {
  const Shape shape(block, kernels);
  const size_t results = size_t{limits.counts.sequences} * block.op.kv_heads * most_splits;
  const size_t floats = (1 + divide_up(block.key_size, float_slab)) * shape.queries * float_stride +
                        shape.result_floats(shape.queries) + 2 * size_t{std::max(block.key_size, block.value_size)};
  WorkspaceSize size = {results * shape.result_floats(shape.group) * sizeof(float), floats * sizeof(float)};
  if (block.cache == kit::none) {
    size.shared += temporary_pages(limits.counts) * temporary_cache(block, kernels).page_bytes();
  }
  return size;
}

void run_attention(const kit::AttentionBlock& block, const Frame& frame, const Workspace& workspace,
                   const KvCache* cache, RotationTables& rotations) {
  if (frame.counts.tokens != 0) AttentionRun(block, frame, workspace, cache, rotations).run();
}

}  // namespace engine::cpu
