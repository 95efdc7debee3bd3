#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/formats/model_files.hpp"
#include "core/os/mapped_file.hpp"

namespace engine {

/// One GGUF or safetensors file, parsed.
struct TensorFile {
  std::string name;
  std::shared_ptr<const os::MappedFile> mapping;
  uint64_t header_bytes = 0;  ///< Of a safetensors file.
  Metadata metadata;
  std::vector<StoredTensor> tensors;
};

TensorFile read_gguf(const std::filesystem::path& path);
/// The headers of a model's shards share one limit, and `earlier_header_bytes` of it are spent.
TensorFile read_safetensors(const std::filesystem::path& path, uint64_t earlier_header_bytes = 0);

/// How an encoding packs each row: in blocks of so many values and bytes.
struct BlockLayout {
  uint32_t values = 1;
  uint32_t bytes = 0;
};

/// Throws bad_input if the file is empty, or a download has left something else in its place.
TensorFile map_tensor_file(const std::filesystem::path& path);

/// The number of bytes that the tensor's shape calls for. Throws bad_input if the shape is impossible.
uint64_t stored_size(const TensorFile& file, const StoredTensor& tensor, BlockLayout layout);

/// Points the tensor at `size` bytes from `offset` of the data that starts at `data_start`, if the file has them.
void locate(const TensorFile& file, StoredTensor& tensor, uint64_t data_start, uint64_t offset, uint64_t size);

/// Tensors that shared their bytes would let a small file ask for any amount of memory.
void refuse_overlaps(const TensorFile& file);

}  // namespace engine
