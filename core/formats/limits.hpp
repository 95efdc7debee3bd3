// The bounds on model files, which docs/limits.md lists. Together they keep the parsing of one file under 1 GB.
#pragma once

#include <cstddef>
#include <string_view>

#include "core/formats/metadata.hpp"

namespace engine::limit {

constexpr size_t gguf_header_bytes = size_t{128} << 20;  // it may hold a vocabulary and a copy of tokenizer.json
constexpr size_t gguf_keys = 4096;
/// tokenizer.json, a shard index, or all safetensors headers together. The parser takes nearly seven times as much.
constexpr size_t large_json_bytes = size_t{64} << 20;
/// Every other text file of a folder.
constexpr size_t text_bytes = size_t{8} << 20;
constexpr size_t values = 6'000'000;  // keys included; 262,144 tokens with their merges make 2.2 million
constexpr int depth = 64;

constexpr size_t tensors = size_t{1} << 18;  // 100 layers of 512 experts, each stored apart, make 154,000
constexpr size_t axes = 8;
constexpr size_t name_bytes = 256;
constexpr size_t shards = 4096;
constexpr size_t tokens = size_t{1} << 20;

/// Refuses an array or object with more than `most` entries, which the message calls `things`.
void require_at_most(const Metadata& container, size_t most, std::string_view things);

}  // namespace engine::limit
