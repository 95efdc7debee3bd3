#include "core/formats/tensor_file.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"
#include "core/formats/stored_file.hpp"

namespace engine {

TensorFile map_tensor_file(const std::filesystem::path& path) {
  TensorFile file{.name = path.string(), .mapping = std::make_shared<os::MappedFile>(path)};
  const std::string_view text = file.mapping->text();
  if (text.empty()) bad_input("{} is empty; download it again", file.name);
  refuse_failed_download(text, file.name);
  return file;
}

uint64_t stored_size(const TensorFile& file, const StoredTensor& tensor, BlockLayout layout) {
  // Far above any real tensor, and low enough that no product of its sizes, in values or in bytes, overflows.
  constexpr int64_t max_values = int64_t{1} << 48;
  int64_t values = 1;
  for (const int64_t size : tensor.shape) {
    if (size < 0 || size > max_values / values)
      bad_input("{}: tensor {} has an impossible shape", file.name, tensor.name);
    values *= std::max<int64_t>(size, 1);
  }
  const int64_t row = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (row % layout.values != 0) {
    bad_input("{}: tensor {} has rows of {} values, but {} comes in blocks of {}", file.name, tensor.name, row,
              tensor.encoding, layout.values);
  }
  if (std::find(tensor.shape.begin(), tensor.shape.end(), 0) != tensor.shape.end()) return 0;
  return values / layout.values * layout.bytes;
}

void locate(const TensorFile& file, StoredTensor& tensor, uint64_t data_start, uint64_t offset, uint64_t size) {
  const auto all = file.mapping->bytes();
  const auto data = all.subspan(std::min<uint64_t>(data_start, all.size()));
  if (offset > data.size() || size > data.size() - offset) {
    bad_input("{} is truncated: tensor {} reaches past its {} bytes; download it again", file.name, tensor.name,
              all.size());
  }
  tensor.bytes = data.subspan(offset, size);
}

void refuse_overlaps(const TensorFile& file) {
  std::vector<const StoredTensor*> sorted;
  for (const StoredTensor& tensor : file.tensors) {
    if (!tensor.bytes.empty()) sorted.push_back(&tensor);
  }
  std::ranges::sort(sorted, {}, [](const StoredTensor* tensor) { return std::pair(tensor->bytes.data(), tensor); });
  const auto pair = std::ranges::adjacent_find(sorted, [](const StoredTensor* first, const StoredTensor* second) {
    return second->bytes.data() < first->bytes.data() + first->bytes.size();
  });
  if (pair != sorted.end())
    bad_input("{} is malformed: tensors {} and {} overlap", file.name, pair[0]->name, pair[1]->name);
}

}  // namespace engine
