// A safetensors file is the length of its header in eight bytes, the header in JSON, and the tensors' data.

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "core/base/ascii.hpp"
#include "core/base/error.hpp"
#include "core/formats/json.hpp"
#include "core/formats/tensor_file.hpp"

namespace engine {
namespace {

struct ElementType {
  std::string_view name;
  uint32_t bytes;
};

constexpr auto element_types = std::to_array<ElementType>({
    {"bool", 1},
    {"u8", 1},
    {"i8", 1},
    {"f8_e4m3", 1},
    {"f8_e5m2", 1},
    {"f8_e8m0", 1},
    {"u16", 2},
    {"i16", 2},
    {"f16", 2},
    {"bf16", 2},
    {"u32", 4},
    {"i32", 4},
    {"f32", 4},
    {"u64", 8},
    {"i64", 8},
    {"f64", 8},
});

StoredTensor read_entry(const TensorFile& file, std::string_view name, const Metadata& entry, uint64_t data_start) {
  const std::string_view dtype = entry["dtype"].string();
  if (std::max(name.size(), dtype.size()) > limit::name_bytes) {
    entry.refuse(format("has a name or type longer than the limit of {} bytes", limit::name_bytes));
  }
  limit::require_at_most(entry["shape"], limit::axes, "axes");
  StoredTensor tensor{std::string(name), ascii::lower_case(dtype), entry["shape"].integers()};
  constexpr int64_t highest = std::numeric_limits<int64_t>::max();
  const int64_t begin = entry["data_offsets"].at(0).integer_in(0, highest);
  const uint64_t size = entry["data_offsets"].at(1).integer_in(begin, highest) - begin;

  const auto type = std::find_if(element_types.begin(), element_types.end(),
                                 [&](const ElementType& each) { return each.name == tensor.encoding; });
  const bool known = type != element_types.end();
  const uint64_t needed = stored_size(file, tensor, {.bytes = known ? type->bytes : 0});
  if (known && needed != size) entry.refuse(format("has {} bytes, but its shape needs {}", size, needed));
  locate(file, tensor, data_start, begin, size);
  if (!known) {
    tensor.encoding.insert(0, "safetensors_type_");  // so that it cannot pass for one of GGUF's encodings
    tensor.bytes = {};
  }
  return tensor;
}

}  // namespace

TensorFile read_safetensors(const std::filesystem::path& path, uint64_t earlier_header_bytes) {
  TensorFile file = map_tensor_file(path);
  const std::string_view text = file.mapping->text();
  uint64_t header_size = 0;
  constexpr size_t header_start = sizeof header_size;
  if (text.size() > header_start) {
    if (text[header_start] != '{') bad_input("{} is not a safetensors file", file.name);
    std::memcpy(&header_size, text.data(), sizeof header_size);
  }
  if (text.size() <= header_start || header_size > text.size() - header_start) {
    bad_input("{} is truncated: its {} bytes end within the header; download it again", file.name, text.size());
  }
  if (header_size > limit::large_json_bytes - earlier_header_bytes) {
    bad_input("{}: its header{} is larger than the limit of {}", file.name,
              earlier_header_bytes == 0 ? "" : ", with those of the shards before it,",
              format_bytes(limit::large_json_bytes));
  }
  file.header_bytes = header_size;

  const Metadata header = parse_json(text.substr(header_start, header_size), file.name);
  limit::require_at_most(header, limit::tensors, "tensors");
  file.metadata = header["__metadata__"];
  for (size_t index = 0; index < header.size(); ++index) {
    const std::string_view name = header.key_at(index);
    if (name == "__metadata__") continue;
    file.tensors.push_back(read_entry(file, name, header.at(index), header_start + header_size));
  }
  refuse_overlaps(file);
  return file;
}

}  // namespace engine
