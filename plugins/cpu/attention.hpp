// Flash attention. The queries that share a KV head, over a few tokens, are the rows of two small matrix products with
// each page of its cache. A lone token's keys are split between jobs, whose results are then merged.
#pragma once

#include "frame.hpp"
#include "head_input.hpp"
#include "kv_cache.hpp"

namespace engine::cpu {

WorkspaceSize attention_workspace(const kit::AttentionBlock& block, const kit::Limits& limits, const Kernels& kernels);

/// `cache` is null if the block has none.
void run_attention(const kit::AttentionBlock& block, const Frame& frame, const Workspace& workspace,
                   const KvCache* cache, RotationTables& rotations);

}  // namespace engine::cpu
