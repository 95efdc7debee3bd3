// A GGUF file is a header, key-value pairs, a table of tensors, padding to the alignment, and the tensors' data.

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <unordered_set>

#include "core/base/error.hpp"
#include "core/formats/limits.hpp"
#include "core/formats/metadata_tree.hpp"
#include "core/formats/tensor_file.hpp"

namespace engine {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers and tensors are used as they lie in the file");

struct TensorType {
  uint32_t id;
  const char* name;
  BlockLayout layout;
};

constexpr auto tensor_types = std::to_array<TensorType>({
    {0, "f32", {1, 4}},           {1, "f16", {1, 2}},           {2, "q4_0", {32, 18}},
    {3, "q4_1", {32, 20}},        {4, "q4_2", {16, 10}},        {5, "q4_3", {16, 12}},
    {6, "q5_0", {32, 22}},        {7, "q5_1", {32, 24}},        {8, "q8_0", {32, 34}},
    {9, "q8_1", {32, 36}},        {10, "q2_k", {256, 84}},      {11, "q3_k", {256, 110}},
    {12, "q4_k", {256, 144}},     {13, "q5_k", {256, 176}},     {14, "q6_k", {256, 210}},
    {15, "q8_k", {256, 292}},     {16, "iq2_xxs", {256, 66}},   {17, "iq2_xs", {256, 74}},
    {18, "iq3_xxs", {256, 98}},   {19, "iq1_s", {256, 50}},     {20, "iq4_nl", {32, 18}},
    {21, "iq3_s", {256, 110}},    {22, "iq2_s", {256, 82}},     {23, "iq4_xs", {256, 136}},
    {24, "i8", {1, 1}},           {25, "i16", {1, 2}},          {26, "i32", {1, 4}},
    {27, "i64", {1, 8}},          {28, "f64", {1, 8}},          {29, "iq1_m", {256, 56}},
    {30, "bf16", {1, 2}},         {31, "q4_0_4_4", {32, 18}},   {32, "q4_0_4_8", {32, 18}},
    {33, "q4_0_8_8", {32, 18}},   {34, "tq1_0", {256, 54}},     {35, "tq2_0", {256, 66}},
    {36, "iq4_nl_4_4", {32, 18}}, {37, "iq4_nl_4_8", {32, 18}}, {38, "iq4_nl_8_8", {32, 18}},
    {39, "mxfp4", {32, 17}},      {40, "nvfp4", {64, 36}},      {41, "q1_0", {128, 18}},
    {42, "q2_0", {64, 18}},       {43, "f8_e4m3", {1, 1}},
});

enum class ValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

class GgufParser {
 public:
  explicit GgufParser(TensorFile& file)
      : file_(file), rest_(file.mapping->text()), tree_(std::make_shared<MetadataTree>(file.name, file.mapping)) {}

  void parse() {
    check_version();
    const uint64_t tensors = count("tensors", limit::tensors);
    const uint64_t keys = count("keys", limit::gguf_keys);
    read_metadata(keys);
    read_tensors(tensors);
    refuse_overlaps(file_);
  }

 private:
  size_t position() const { return file_.mapping->text().size() - rest_.size(); }

  void require(uint64_t bytes) const {
    if (bytes > limit::gguf_header_bytes - position()) {
      bad_input("{} claims a header larger than the limit of {}", file_.name, format_bytes(limit::gguf_header_bytes));
    }
    if (bytes <= rest_.size()) return;
    bad_input("{} is truncated: its {} bytes end within the header; download it again", file_.name,
              file_.mapping->text().size());
  }

  std::string_view take(uint64_t bytes) {
    require(bytes);
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  template <typename Number>
  Number number() {
    Number value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  uint64_t count(const char* what, uint64_t most) {
    const auto value = number<uint64_t>();
    if (value > most) bad_input("{} claims {} {}, and the limit is {}", file_.name, value, what, most);
    return value;
  }

  std::string_view name() { return take(count("bytes in a name", limit::name_bytes)); }

  void check_version() {
    const std::string_view magic = take(4);
    if (magic == "lmgg" || magic == "fmgg" || magic == "tjgg") {
      bad_input("{} is in the GGML format that came before GGUF; get a GGUF file of the model", file_.name);
    }
    if (magic != "GGUF") bad_input("{} is not a model: give a GGUF file or a Hugging Face folder", file_.name);
    const auto version = number<uint32_t>();
    if (version == 2 || version == 3) return;
    if (version != 0 && (version & 0xFFFFFF) == 0) {
      bad_input("{} is a big-endian GGUF file; only little-endian ones are supported", file_.name);
    }
    bad_input("{} is GGUF v{}; only v2 and v3 are supported", file_.name, version);
  }

  MetadataNode value(ValueType type, int depth) {
    switch (type) {
      case ValueType::u8:
        return MetadataNode::of_integer(number<uint8_t>());
      case ValueType::i8:
        return MetadataNode::of_integer(number<int8_t>());
      case ValueType::u16:
        return MetadataNode::of_integer(number<uint16_t>());
      case ValueType::i16:
        return MetadataNode::of_integer(number<int16_t>());
      case ValueType::u32:
        return MetadataNode::of_integer(number<uint32_t>());
      case ValueType::i32:
        return MetadataNode::of_integer(number<int32_t>());
      case ValueType::u64:
        return wide_unsigned(number<uint64_t>());
      case ValueType::i64:
        return MetadataNode::of_integer(number<int64_t>());
      case ValueType::f32:
        return MetadataNode::of_real(number<float>());
      case ValueType::f64:
        return MetadataNode::of_real(number<double>());
      case ValueType::boolean:
        return MetadataNode::of_boolean(number<uint8_t>() != 0);
      case ValueType::string:
        return MetadataNode::of_string(take(number<uint64_t>()));
      case ValueType::array:
        return array(depth + 1);
    }
    bad_input("{} is malformed: it has a value of unknown type {}", file_.name, static_cast<uint32_t>(type));
  }

  static MetadataNode wide_unsigned(uint64_t value) {
    if (value > std::numeric_limits<int64_t>::max()) return MetadataNode::of_real(static_cast<double>(value));
    return MetadataNode::of_integer(static_cast<int64_t>(value));
  }

  MetadataNode array(int depth) {
    const auto type = number<ValueType>();
    const auto size = number<uint64_t>();
    tree_->admit(size, depth);
    require(size);  // an item takes a byte at least, so a small file cannot ask for much memory
    std::vector<MetadataNode> items;
    items.reserve(size);
    for (uint64_t index = 0; index < size; ++index) items.push_back(value(type, depth));
    return tree_->container(Metadata::Kind::array, items);
  }

  void read_metadata(uint64_t keys) {
    std::vector<MetadataNode> members;
    std::unordered_set<std::string_view> seen;
    for (uint64_t index = 0; index < keys; ++index) {
      const std::string_view key = name();
      if (!seen.insert(key).second) bad_input("{} is malformed: it has the key {} twice", file_.name, key);
      members.push_back(MetadataNode::of_string(key));
      members.push_back(value(number<ValueType>(), 0));
    }
    tree_->set_root(tree_->container(Metadata::Kind::object, members));
    file_.metadata = Metadata(tree_);
  }

  /// Reads a tensor's entry up to its offset, and returns the size of its data.
  uint64_t describe(StoredTensor& tensor) {
    tensor.name = name();
    const auto rank = number<uint32_t>();
    if (rank > limit::axes) {
      bad_input("{}: tensor {} has more than the limit of {} axes", file_.name, tensor.name, limit::axes);
    }
    for (uint32_t axis = 0; axis < rank; ++axis) tensor.shape.insert(tensor.shape.begin(), number<int64_t>());
    const auto id = number<uint32_t>();
    const auto type =
        std::find_if(tensor_types.begin(), tensor_types.end(), [id](const TensorType& each) { return each.id == id; });
    const bool known = type != tensor_types.end();
    tensor.encoding = known ? type->name : format("gguf_type_{}", id);
    return stored_size(file_, tensor, known ? type->layout : BlockLayout{});
  }

  void read_tensors(uint64_t tensors) {
    struct Extent {
      uint64_t size, offset;
    };
    std::vector<Extent> extents;
    for (uint64_t index = 0; index < tensors; ++index) {
      const uint64_t size = describe(file_.tensors.emplace_back());
      extents.push_back({size, number<uint64_t>()});
    }
    const Metadata stated = file_.metadata["general.alignment"];
    const uint64_t alignment = stated ? stated.integer_in(1, std::numeric_limits<uint32_t>::max()) : 32;
    const uint64_t data_start = (position() + alignment - 1) / alignment * alignment;
    for (size_t index = 0; index < extents.size(); ++index) {
      StoredTensor& tensor = file_.tensors[index];
      if (extents[index].offset % alignment != 0) {
        bad_input("{} is malformed: tensor {} is not aligned to {} bytes", file_.name, tensor.name, alignment);
      }
      locate(file_, tensor, data_start, extents[index].offset, extents[index].size);
    }
  }

  TensorFile& file_;
  std::string_view rest_;
  std::shared_ptr<MetadataTree> tree_;
};

}  // namespace

TensorFile read_gguf(const std::filesystem::path& path) {
  TensorFile file = map_tensor_file(path);
  GgufParser(file).parse();
  return file;
}

}  // namespace engine
