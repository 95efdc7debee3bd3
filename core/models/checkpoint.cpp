#include "core/models/checkpoint.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace engine::models {
namespace {

std::string describe(const Shape& shape) {
  std::vector<std::string> sizes;
  sizes.reserve(shape.size());
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return format("[{}]", join(sizes));
}

const kit::Encoding& encoding_of(const ModelFiles& files, const StoredTensor& tensor) {
  if (const kit::Encoding* encoding = kit::find_encoding(tensor.encoding)) return *encoding;
  std::vector<std::string_view> supported;
  for (const kit::Encoding& encoding : kit::encodings()) {
    if (!encoding.name.ends_with("_wide")) supported.push_back(encoding.name);
  }
  bad_input("{}: tensor {} is in {}, an encoding that is not supported. Supported: {}.", files.path().string(),
            tensor.name, tensor.encoding, join(supported));
}

/// Training an output matrix apart from the table moves every row of it, so the first rows tell.
bool start_alike(const StoredTensor& a, const StoredTensor& b) {
  if (a.encoding != b.encoding || a.shape != b.shape) return false;
  const auto start = a.bytes.first(std::min<size_t>(a.bytes.size(), size_t{1} << 20));
  return std::equal(start.begin(), start.end(), b.bytes.begin());
}

}  // namespace

std::string TensorName::text() const {
  std::string text = format("{}.{}", module, part);
  if (const size_t mark = text.find('#'); mark != std::string::npos) text.replace(mark, 1, std::to_string(layer));
  return text;
}

Checkpoint::Found Checkpoint::find(const TensorName& name) const {
  Found found{.name = name.text()};
  if (files_.format() == ModelFormat::gguf) {
    found.tensor = files_.find_tensor(found.name);
    return found;
  }
  for (const ModuleName& module : layout_.modules) {
    if (module.gguf != name.module) continue;
    found.name = TensorName{module.hugging_face, name.layer, name.part}.text();
    found.transposed = module.transposed && name.part == "weight";
    found.tensor = files_.find_tensor(format("{}{}", layout_.prefix, found.name));
    if (found.tensor == nullptr) found.tensor = files_.find_tensor(found.name);
  }
  return found;
}

Source Checkpoint::take_part(const TensorName& name, const Shape& shape, size_t first, size_t count) {
  const Found found = find(name);
  if (found.tensor == nullptr) bad_input("{}: tensor {} is missing", files_.path().string(), found.name);
  const StoredTensor& tensor = *found.tensor;
  const Shape expected = found.transposed ? Shape(shape.rbegin(), shape.rend()) : shape;
  if (tensor.shape != expected) {
    bad_input("{}: tensor {} has shape {}, but the configuration calls for {}", files_.path().string(), tensor.name,
              describe(tensor.shape), describe(expected));
  }
  const kit::Encoding& encoding = encoding_of(files_, tensor);
  used_.insert(&tensor);

  const auto width = static_cast<size_t>(shape.back());
  if (found.transposed) {
    return {.encoding = &encoding,
            .bytes = tensor.bytes,
            .rows = count,
            .width = width,
            .stored_columns = static_cast<size_t>(shape.front()),
            .first_column = first};
  }
  size_t entry = 1;
  for (size_t axis = 1; axis < shape.size(); ++axis) entry *= shape[axis];
  if (first * entry % encoding.block_size != 0 || count * entry % encoding.block_size != 0) {
    bad_input("{}: tensor {} cannot be split inside a block of {}", files_.path().string(), tensor.name, encoding.name);
  }
  const size_t row = shape.size() == 1 ? count : width;
  return {.encoding = &encoding,
          .bytes = tensor.bytes.subspan(encoding.row_bytes(first * entry), encoding.row_bytes(count * entry)),
          .rows = count * entry / row,
          .width = row};
}

std::vector<float> Checkpoint::take_floats(const TensorName& name, size_t count) {
  const Source source = take(name, {static_cast<int64_t>(count)});
  std::vector<float> floats(count);
  source.encoding->decode(source.bytes.data(), count / source.encoding->block_size, floats.data());
  return floats;
}

bool Checkpoint::ties_output() {
  const StoredTensor* output = find({"output"}).tensor;
  if (files_.format() == ModelFormat::gguf) return output == nullptr;
  if (!files_.metadata()["tie_word_embeddings"].boolean_or(layout_.tied_by_default)) return false;
  if (output == nullptr) return true;
  const StoredTensor* table = find({"token_embd"}).tensor;
  if (table == nullptr || !start_alike(*table, *output)) return false;
  used_.insert(output);
  return true;
}

void Checkpoint::refuse_leftovers() const {
  for (const StoredTensor& tensor : files_.tensors()) {
    const auto is_buffer = [&](std::string_view ending) { return tensor.name.ends_with(ending); };
    if (used_.contains(&tensor) || std::any_of(layout_.buffers.begin(), layout_.buffers.end(), is_buffer)) continue;
    bad_input("{}: tensor {} has no place in this architecture and configuration, so this variant is not supported",
              files_.path().string(), tensor.name);
  }
}

}  // namespace engine::models
