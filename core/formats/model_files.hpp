#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/formats/metadata.hpp"

namespace engine {

enum class ModelFormat { gguf, hugging_face };

/// A tensor as it lies in its file. Its bytes match its shape; there are none if the encoding is unheard of.
struct StoredTensor {
  std::string name;
  std::string encoding;              ///< In lower case: "f32", "bf16", "q4_k", "i64".
  std::vector<int64_t> shape;        ///< Outermost first, in both formats.
  std::span<const std::byte> bytes;  ///< Mapped and read-only. Safetensors promises no alignment.
};

/// A model's files, mapped: a GGUF file with its other shards, a Hugging Face folder, or one safetensors file.
/// Copies share the mappings, which last as long as any copy does. Every call is thread-safe.
class ModelFiles {
 public:
  /// Throws bad_input if anything is missing, truncated or malformed. A split GGUF opens from any of its shards.
  static ModelFiles open(const std::filesystem::path& path);

  ModelFormat format() const;
  /// As given to open().
  const std::filesystem::path& path() const;

  /// GGUF's key-value pairs, or config.json (for a lone safetensors file, its __metadata__).
  const Metadata& metadata() const;
  /// generation_config.json; absent for GGUF and where the folder has none.
  const Metadata& generation_config() const;

  /// In the files' order. A folder without weights has none, which is enough for its tokenizer.
  std::span<const StoredTensor> tensors() const;
  const StoredTensor* find_tensor(std::string_view name) const;
  /// Throws bad_input if there is none of that name.
  const StoredTensor& tensor(std::string_view name) const;

  /// Advice about part of a tensor's bytes: they will be read soon, or they need not stay in this process's memory.
  /// Dropped bytes can still be read. Memory that is not part of these files is left alone.
  void read_ahead(std::span<const std::byte> bytes) const;
  void drop_pages(std::span<const std::byte> bytes) const;

 private:
  struct Contents;
  explicit ModelFiles(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const Contents> contents_;
};

}  // namespace engine
