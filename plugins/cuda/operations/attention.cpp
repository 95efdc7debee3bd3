// Launches the attention kernels: one for decode, or `append` and then flash or plain attention.
#include <algorithm>

#include "plugins/cuda/operations/operation.hpp"

namespace engine::cuda {
namespace {

using kernels::CacheFormat;

constexpr int largest_slice = 256;  // of a value; beyond it the sums outgrow the registers
constexpr int largest_decode_group = 16;
constexpr int plain_threads = 256;

struct Launch {
  const Kernel* kernel = nullptr;
  int threads = 0;
  int shared_bytes = 0;
};

class Attention final : public Operation {
 public:
  Attention(Setup& setup, const kit::AttentionBlock& block)
      : block_(block),
        key_size_(static_cast<int>(block.key_size)),
        value_size_(static_cast<int>(block.value_size)),
        slices_(value_size_ > largest_slice && value_size_ % 32 == 0 ? 2 : 1),
        decode_blocks_(std::max(1, setup.target.multiprocessors / slices_)) {
    const bool cached = block.cache != kit::none;
    const CacheFormat format = cached        ? setup.caches.format(block.cache)
                               : block.exact ? CacheFormat::f32
                                             : CacheFormat::f16;
    const bool f32 = format == CacheFormat::f32;
    if (cached) pool_ = static_cast<int>(setup.model.caches[block.cache].pool);

    const std::vector<std::string> defines{define("KEY_SIZE", key_size_), define("VALUE_SIZE", value_size_),
                                           f32                         ? "CACHE=f32"
                                           : format == CacheFormat::q8 ? "CACHE=q8"
                                                                       : "CACHE=f16",
                                           define("SOFT_CAP", block.op.soft_cap > 0 ? 1 : 0)};
    append_ = setup.kernels.need({"attention_plain.cu", defines}, "append");
    plain_ = setup.kernels.need({"attention_plain.cu", defines}, "attend_plainly");
    if (!f32 && setup.target.tier >= 75 && slice_size() <= largest_slice && key_size_ <= 2 * largest_slice) {
      plan_prefill(setup, defines);
      if (cached && group() <= largest_decode_group) plan_decode(setup, defines);
    }

    const kit::Counts& most = setup.limits.counts;
    Arena workspace;  // the queries come first
    workspace.take(size_t{most.tokens} * block.op.heads * kernels::padded_head(key_size_) * (f32 ? 4 : 2));
    if (!cached) {
      const size_t pages = most.tokens / kernels::page_tokens + most.sequences;
      scratch_pages_ = workspace.take(pages * page_bytes(block.op.kv_heads, block.key_size, block.value_size, format));
    }
    setup.needs.workspace(workspace.bytes());
  }

  void enqueue(const Frame& frame) const override {
    const size_t tokens = frame.counts.tokens;
    const size_t sequences = frame.counts.sequences;
    const size_t kv_heads = block_.op.kv_heads;
    const size_t slices = slices_;
    if (tokens == 0) return;
    kernels::AttentionParameters p = parameters(frame);
    if (decode_.kernel != nullptr && frame.decodes()) {
      // Idle blocks fill up the grid, so that no multiprocessor has room for two blocks of the next kernel.
      p.splits = std::max(1, decode_blocks_ / static_cast<int>(sequences * kv_heads));
      const size_t blocks = std::max<size_t>(decode_blocks_, sequences * kv_heads);
      frame.launch(decode_.kernel, {blocks, slices, decode_.threads, decode_.shared_bytes}, p);
      return;
    }
    frame.launch(append_, {tokens, 1, plain_threads}, p);
    if (prefill_.kernel == nullptr) {
      frame.launch(plain_, {tokens, block_.op.heads, plain_threads}, p);
    } else {
      const size_t blocks = (tokens * group() / prefill_rows_ + sequences) * kv_heads;
      frame.launch(prefill_.kernel, {blocks, slices, prefill_.threads, prefill_.shared_bytes}, p);
    }
  }

 private:
  int group() const { return static_cast<int>(block_.op.heads / block_.op.kv_heads); }
  int slice_size() const { return value_size_ / slices_; }

  // Two row tiles a warp halve its reads of shared memory, where the registers and that memory allow them.
  void plan_prefill(Setup& setup, std::vector<std::string> defines) {
    const bool large = std::max(key_size_, value_size_) > 128;
    int row_tiles = large ? 1 : 2;
    int keys = large ? 32 : 64;
    const auto bytes = [&] {
      return 2 * ((kernels::flash_warps * 16 * row_tiles + keys) * kernels::shared_row(key_size_) +
                  keys * kernels::shared_row(slice_size()));
    };
    while (keys >= 16 && bytes() > setup.target.block_shared_bytes) (row_tiles > 1 ? row_tiles : keys) /= 2;
    if (keys < 16) return;
    defines.insert(defines.end(),
                   {define("VALUE_SLICES", slices_), define("ROW_TILES", row_tiles), define("KEYS", keys)});
    prefill_ = {setup.kernels.need({"attention_prefill.cu", defines}, "attend", bytes()),
                kernels::flash_warps * kernels::warp_size, bytes()};
    prefill_rows_ = kernels::flash_warps * 16 * row_tiles;
  }

  // As many keys in flight as shared memory holds.
  void plan_decode(Setup& setup, std::vector<std::string> defines) {
    const int static_bytes = 44 * (kernels::shared_row(key_size_) + 8) + 2 * value_size_ + 1280;
    const int budget = setup.shared_bytes_beside_next() - static_bytes;
    const int stages = budget >= 3 * kernels::decode_warp_bytes(key_size_, slice_size(), 2) ? 2 : 1;
    const int warp_bytes = kernels::decode_warp_bytes(key_size_, slice_size(), stages);
    const int most_warps = value_size_ <= 128 ? 8 : 4;  // these take half of the registers
    const int warps = std::min(most_warps, budget / warp_bytes);
    if (warps < 3) return;
    defines.insert(defines.end(), {define("VALUE_SLICES", slices_), define("WARPS", warps), define("STAGES", stages)});
    const int bytes = std::max(budget - setup.shared_bytes_lent(), warps * warp_bytes);
    decode_ = {setup.kernels.need({"attention_decode.cu", defines}, "attend", bytes), warps * kernels::warp_size,
               bytes};
    setup.needs.workspace(sizeof(float) * decode_blocks_ * slices_ * group() *
                          (kernels::round_up(slice_size(), 4) + 4));
    setup.needs.count(static_cast<size_t>(decode_blocks_) * slices_);
  }

  kernels::AttentionParameters parameters(const Frame& frame) const {
    const auto head_input = [&](const kit::HeadInput& head) {
      return kernels::HeadInput{frame.address(head.input), frame.norm(head.norm), frame.rotation(head.rotation)};
    };
    return {.query = head_input(block_.query),
            .key = head_input(block_.key),
            .value = frame.address(block_.value),
            .value_norm = frame.norm(block_.value_norm),
            .sinks = frame.address(block_.sinks),
            .output = frame.address(block_.output),
            .cache = pool_ < 0 ? frame.workspace + scratch_pages_ : frame.caches.address(block_.cache),
            .queries = frame.workspace,
            .sequences = frame.step + frame.layout.sequences,
            .token_sequences = frame.step + frame.layout.token_sequences,
            .page_tables = frame.step + frame.layout.lists,
            .partials = frame.workspace,
            .arrivals = frame.counters,
            .sequence_count = static_cast<int>(frame.counts.sequences),
            .pool = pool_,
            .heads = static_cast<int>(block_.op.heads),
            .kv_heads = static_cast<int>(block_.op.kv_heads),
            .causal = block_.op.causal ? 1 : 0,
            .window = static_cast<int>(std::min<uint32_t>(block_.op.window, INT32_MAX)),
            .scale = block_.op.scale,
            .soft_cap = block_.op.soft_cap};
  }

  kit::AttentionBlock block_;
  int key_size_;
  int value_size_;
  int slices_;
  int decode_blocks_;  // for each slice
  int pool_ = -1;
  const Kernel* append_ = nullptr;
  const Kernel* plain_ = nullptr;
  Launch prefill_;
  Launch decode_;
  int prefill_rows_ = 0;
  size_t scratch_pages_ = 0;
};

}  // namespace

void add_operations(Setup& setup, const kit::AttentionBlock& block, Operations& operations) {
  operations.push_back(std::make_unique<Attention>(setup, block));
}

}  // namespace engine::cuda
