#include <algorithm>
#include <bit>

#include "plugins/vulkan/operations/operations.hpp"

namespace engine::vulkan {
namespace {

constexpr uint32_t most_rows = 4;      // of attention_vector: each costs a thread 16 registers or more
constexpr uint32_t largest_team = 32;  // with more, the rows of the largest heads would outgrow 32 KiB of shared memory
constexpr uint32_t most_threads = 256;  // with more, AMD's GCN has too few registers for each
constexpr uint32_t keys_in_flight = 4;
constexpr uint32_t most_keys_read_again = 1024;
constexpr uint32_t fewest_split_keys = 128;  // fewer do not repay the merge

// These four are as in attention.glsl.
struct HeadSettings {
  float epsilon = -1;
  uint32_t pairs = 0;
  Flag interleaved = 0;
  float rope_scale = 1;
};

struct Settings {
  uint32_t key_size, value_size, heads, kv_heads;
  uint32_t cache_bits;
  Flag paged, causal;
  uint32_t window;
  float scale, soft_cap;
  HeadSettings query, key;
  Flag has_sinks;
};

struct HeadInput {
  Address source, norm_weight, positions, frequencies;
};

struct Parameters {
  HeadInput query, key;
  Address value, sinks, result, cache, sequences, arrivals;
  uint32_t sequence_count, pool, splits;
};

// Decode is split until there are this many workgroups.
uint32_t most_decode_workgroups(const Target& target) {
  return std::min<uint32_t>(2 * target.cores, counter_bytes / 4);
}

// Of the pages in the workspace that stand in for a cache.
uint32_t passing_bits(const kit::AttentionBlock& block) { return block.exact ? 32 : 16; }

class AttentionRecorder {
 public:
  AttentionRecorder(const Frame& frame, const kit::AttentionBlock& block)
      : frame_(frame), block_(block), group_(block.op.heads / block.op.kv_heads) {
    const kit::op::Attention& op = block.op;
    const bool paged = block.cache != kit::none;
    const CacheStore::Cache cache =
        paged ? frame.cache(block.cache) : CacheStore::Cache{0, passing_bits(block), 0, frame.workspace};
    settings_ = {block.key_size,
                 block.value_size,
                 op.heads,
                 op.kv_heads,
                 cache.bits,
                 paged,
                 op.causal,
                 op.window,
                 op.scale,
                 op.soft_cap,
                 settings_of(block.query),
                 settings_of(block.key),
                 block.sinks != kit::none};
    parameters_ = {input_of(block.query),
                   input_of(block.key),
                   frame.address(block.value),
                   frame.address(block.sinks),
                   frame.address(block.output),
                   cache.address,
                   frame.step + frame.layout.sequences,
                   frame.counters,
                   frame.shape.sequences,
                   cache.pool,
                   1};
    const uint64_t reach = uint64_t{op.window} * (op.causal ? 1 : 2);
    keys_ = op.window == 0 ? frame.shape.longest : std::min<uint64_t>(frame.shape.longest, reach);
  }

  void record() {
    const bool appends = block_.key.input != kit::none;
    if (frame_.shape.decodes() && settings_.paged != 0) return decode(appends);
    if (appends) {
      frame_.dispatch({"attention_append", frame_.threads(256), settings_}, parameters_,
                      {frame_.shape.tokens, fetch_work * block_.op.kv_heads * (block_.key_size + block_.value_size)});
    }
    if (const uint32_t subgroups = cooperative_subgroups(); subgroups > 0) {
      const uint32_t rows = subgroups * frame_.target.matrix.m;
      parameters_.splits = blocks_of(rows);
      frame_.dispatch({"attention_cooperative", subgroups * frame_.target.subgroup, settings_}, parameters_,
                      {uint64_t{parameters_.splits} * block_.op.kv_heads, 4 * work_of(rows)});
    } else {
      dispatch_vectors(widest_rows(), blocks_of(widest_rows()), false, false);
    }
  }

 private:
  HeadSettings settings_of(const kit::HeadInput& head) const {
    HeadSettings settings;
    if (head.norm) settings.epsilon = head.norm->epsilon;
    if (!head.rotation) return settings;
    return {settings.epsilon, frame_.width(head.rotation->frequencies), head.rotation->op.interleaved,
            head.rotation->op.scale};
  }

  HeadInput input_of(const kit::HeadInput& head) const {
    const kit::Rotation rotation = head.rotation.value_or(kit::Rotation{});
    return {frame_.address(head.input), frame_.address(head.norm ? head.norm->weight : kit::none),
            frame_.address(rotation.positions), frame_.address(rotation.frequencies)};
  }

  uint32_t padded(uint32_t size) const { return padded_head(size, settings_.cache_bits); }
  uint32_t head_width() const { return padded(std::max(block_.key_size, block_.value_size)); }
  uint64_t work_of(uint32_t rows) const { return uint64_t{rows} * keys_ * (block_.key_size + block_.value_size); }

  // See first_block in sequences.glsl.
  uint32_t blocks_of(uint32_t rows) const {
    return frame_.shape.tokens * group_ / rows + (rows > 1 ? frame_.shape.sequences : 0);
  }

  // 0 if matrix units cannot be used. The sizes are those of `lines` in attention_cooperative.comp.
  uint32_t cooperative_subgroups() const {
    const Target& target = frame_.target;
    if (target.tier < Tier::cooperative_matrix || block_.exact || settings_.cache_bits == 32) return 0;
    if (head_width() > 256 || block_.value_size % 4 != 0) return 0;
    const uint32_t key_line = 2 * padded(block_.key_size) + 16;
    const uint32_t page = page_tokens * (key_line + 2 * padded(block_.value_size) + 16);
    for (uint32_t subgroups = 4; subgroups > 1; subgroups /= 2) {
      const uint32_t rows = subgroups * target.matrix.m;
      if (std::max(rows * key_line, page + rows * (4 * page_tokens + 16)) <= target.shared_bytes) return subgroups;
    }
    return 0;
  }

  // A team's lanes take eight elements each, or as many times eight as a narrow subgroup makes necessary.
  uint32_t team() const { return std::min({std::bit_ceil(head_width() / 8), frame_.target.subgroup, largest_team}); }
  uint32_t octets() const { return divide_up(head_width() / 8, team()); }
  uint32_t widest_rows() const { return std::max(most_rows / octets(), 1U); }

  // Heads that share their keys share a workgroup only once reading those again would cost more than it gains in
  // parallelism.
  void decode(bool appends) {
    const uint32_t sequences = frame_.shape.sequences;
    const uint32_t rows = uint64_t{keys_} * sequences <= most_keys_read_again ? 1 : std::min(group_, widest_rows());
    const uint32_t blocks = sequences * divide_up(group_, rows);
    parameters_.splits = std::clamp(most_decode_workgroups(frame_.target) / (blocks * block_.op.kv_heads), 1U,
                                    divide_up(keys_, fewest_split_keys));
    dispatch_vectors(rows, blocks, true, appends);
  }

  void dispatch_vectors(uint32_t rows, uint32_t blocks, bool decodes, bool appends) const {
    const struct {
      Settings attention;
      uint32_t rows, team, in_flight;
      Flag decodes, appends;
    } settings{settings_, rows, team(), std::max(keys_in_flight / octets(), 1U), decodes, appends};
    const uint32_t subgroups = decodes && head_width() <= 512 ? 8 : 4;
    const uint32_t threads = frame_.threads(std::min(subgroups * frame_.target.subgroup, most_threads));
    frame_.dispatch(
        {"attention_vector", threads, settings}, parameters_,
        {uint64_t{blocks} * block_.op.kv_heads * parameters_.splits, fetch_work * work_of(rows) / parameters_.splits});
  }

  const Frame& frame_;
  const kit::AttentionBlock& block_;
  uint32_t group_;
  uint32_t keys_;  // no token sees more
  Settings settings_{};
  Parameters parameters_{};
};

}  // namespace

uint64_t workspace_bytes(const Setup& setup, const kit::AttentionBlock& block) {
  if (block.cache != kit::none) {
    return uint64_t{4} * most_decode_workgroups(setup.target) * most_rows * (padded_head(block.value_size, 8) + 2);
  }
  const uint64_t pages = setup.shape.tokens / page_tokens + setup.shape.sequences;
  return pages * page_bytes(setup.target,
                            {.heads = block.op.kv_heads, .key_size = block.key_size, .value_size = block.value_size},
                            passing_bits(block));
}

void record(const Frame& frame, const kit::AttentionBlock& block) { AttentionRecorder(frame, block).record(); }

}  // namespace engine::vulkan
