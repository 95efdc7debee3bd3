// Launches the attention kernels: one for decode, or `append` and then flash or plain attention.
#include <algorithm>

#include "plugins/cuda/operations/operation.hpp"

namespace engine::cuda {
namespace {

using kernels::divide_up;

constexpr int largest_flash_head = 256;  // beyond it the sums outgrow the registers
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
        multiprocessors_(setup.target.multiprocessors) {
    const bool cached = block.cache != kit::none;
    const bool f32 = cached ? setup.caches.is_f32(block.cache) : block.exact;
    if (cached) pool_ = static_cast<int>(setup.model.caches[block.cache].pool);

    std::vector<std::string> defines{define("KEY_SIZE", key_size_), define("VALUE_SIZE", value_size_),
                                     define("F32_CACHE", f32 ? 1 : 0)};
    append_ = setup.kernels.need({"attention_plain.cu", defines}, "append");
    if (f32 || setup.target.tier < 75 || std::max(key_size_, value_size_) > largest_flash_head) {
      plain_ = setup.kernels.need({"attention_plain.cu", defines}, "attend_plainly");
    } else {
      defines.push_back(define("SOFT_CAP", block.op.soft_cap > 0 ? 1 : 0));
      plan_prefill(setup, defines);
      if (cached && block.key.input != kit::none && group() <= largest_decode_group) plan_decode(setup, defines);
    }

    const kit::Counts& most = setup.limits.counts;
    Arena workspace;  // the queries come first
    workspace.take(size_t{most.tokens} * block.op.heads * kernels::padded_head(key_size_) * (f32 ? 4 : 2));
    if (!cached) {
      const size_t pages = most.tokens / kernels::page_tokens + most.sequences;
      scratch_pages_ = workspace.take(pages * page_bytes(block.op.kv_heads, block.key_size, block.value_size, f32));
    }
    setup.needs.workspace(workspace.bytes());
  }

  void enqueue(const Frame& frame) const override {
    const size_t tokens = frame.counts.tokens;
    const size_t sequences = frame.counts.sequences;
    const size_t kv_heads = block_.op.kv_heads;
    if (tokens == 0) return;
    kernels::AttentionParameters p = parameters(frame);
    if (decode_.kernel != nullptr && frame.decodes()) {
      // Idle blocks fill up the grid, so that no multiprocessor has room for two blocks of the next kernel.
      p.splits = std::max(1, multiprocessors_ / static_cast<int>(sequences * kv_heads));
      const size_t blocks = std::max<size_t>(multiprocessors_, sequences * kv_heads);
      frame.launch(decode_.kernel, {blocks, 1, decode_.threads, decode_.shared_bytes}, p);
      return;
    }
    frame.launch(append_, {tokens, 1, plain_threads}, p);
    if (plain_ != nullptr) {
      frame.launch(plain_, {tokens, block_.op.heads, plain_threads}, p);
    } else {
      const size_t blocks = (tokens * group() / prefill_rows_ + sequences) * kv_heads;
      frame.launch(prefill_.kernel, {blocks, 1, prefill_.threads, prefill_.shared_bytes}, p);
    }
  }

 private:
  int group() const { return static_cast<int>(block_.op.heads / block_.op.kv_heads); }

  // Two row tiles a warp halve its reads of shared memory, where the registers and that memory allow them.
  void plan_prefill(Setup& setup, std::vector<std::string> defines) {
    const bool large = std::max(key_size_, value_size_) > 128;
    int row_tiles = large ? 1 : 2;
    int keys = large ? 32 : 64;
    const auto bytes = [&] {
      return 2 * ((kernels::flash_warps * 16 * row_tiles + keys) * kernels::shared_row(key_size_) +
                  keys * kernels::shared_row(value_size_));
    };
    while (bytes() > setup.target.block_shared_bytes) (row_tiles > 1 ? row_tiles : keys) /= 2;
    defines.insert(defines.end(), {define("ROW_TILES", row_tiles), define("KEYS", keys)});
    prefill_ = {setup.kernels.need({"attention_prefill.cu", defines}, "attend", bytes()),
                kernels::flash_warps * kernels::warp_size, bytes()};
    prefill_rows_ = kernels::flash_warps * 16 * row_tiles;
  }

  // As many keys in flight as shared memory holds.
  void plan_decode(Setup& setup, std::vector<std::string> defines) {
    const int static_bytes = 44 * (kernels::shared_row(key_size_) + 8) + 2 * value_size_ + 1280;
    const int budget = setup.shared_bytes_beside_next() - static_bytes;
    const int stages = budget >= 4 * kernels::decode_warp_bytes(key_size_, value_size_, 2) ? 2 : 1;
    const int warp_bytes = kernels::decode_warp_bytes(key_size_, value_size_, stages);
    const int warps = std::min(8, budget / warp_bytes);
    defines.insert(defines.end(), {define("WARPS", warps), define("STAGES", stages)});
    decode_ = {setup.kernels.need({"attention_decode.cu", defines}, "attend", warps * warp_bytes),
               warps * kernels::warp_size, warps * warp_bytes};
    setup.needs.workspace(sizeof(float) * multiprocessors_ * group() * (value_size_ + 2));
    setup.needs.count(multiprocessors_);
  }

  kernels::AttentionParameters parameters(const Frame& frame) const {
    const auto head_input = [&](const kit::HeadInput& head) {
      return kernels::HeadInput{frame.address(head.input), frame.norm(head.norm), frame.rotation(head.rotation)};
    };
    return {.query = head_input(block_.query),
            .key = head_input(block_.key),
            .value = frame.address(block_.value),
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
  int multiprocessors_;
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
