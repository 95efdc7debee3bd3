#include "core/models/checkpoint.hpp"

#include <algorithm>
#include <cmath>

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

std::string with_number(std::string text, char mark, int64_t number) {
  if (const size_t place = text.find(mark); place != std::string::npos) text.replace(place, 1, std::to_string(number));
  return text;
}

/// Files differ in whether they keep a dimension of 1.
Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

constexpr std::string_view quants_ending = "_blocks";

}  // namespace

std::string TensorName::text() const { return with_number(format("{}.{}", module, part), '#', layer); }

/// A parameter that is no module's has no ".weight", and early BERT files have other words for those of a norm.
const StoredTensor* Checkpoint::find_spelling(const std::string& module, std::string_view part) const {
  std::vector<std::string> names = {format("{}.{}", module, part), format("{}_{}", module, part)};
  if (part == "weight") names.insert(names.end(), {module, module + ".gamma", format("{}{}", module, quants_ending)});
  if (part == "bias") names.push_back(module + ".beta");
  for (const std::string& name : names) {
    for (const std::string_view prefix : layout_.prefixes) {
      if (const StoredTensor* tensor = files_.find_tensor(format("{}{}", prefix, name))) return tensor;
    }
    if (const StoredTensor* tensor = files_.find_tensor(name)) return tensor;
  }
  return nullptr;
}

Checkpoint::Found Checkpoint::find(const TensorName& name, int64_t expert) const {
  Found found{.name = name.text()};
  if (files_.format() == ModelFormat::gguf) {
    found.tensor = files_.find_tensor(found.name);
    if (found.tensor == nullptr && name.part == "weight") {
      found.tensor = files_.find_tensor(with_number(std::string(name.module), '#', name.layer));
    }
    return found;
  }
  const std::string with_part = format("{}.{}", name.module, name.part);
  bool listed = false;
  for (const Layout* layout = &layout_; layout != nullptr && !listed; layout = layout->base) {
    for (const ModuleName& row : layout->modules) {
      if (row.gguf != name.module && row.gguf != with_part) continue;
      listed = true;
      const std::string module = with_number(with_number(std::string(row.hugging_face), '#', name.layer), '*', expert);
      found = {.name = row.gguf == with_part ? module : format("{}.{}", module, name.part),
               .tensor = find_spelling(module, row.gguf == with_part ? "weight" : name.part),
               .storage = name.part == "weight" ? row.storage : Storage::usual,
               .one_expert = row.hugging_face.find('*') != std::string_view::npos};
      if (found.tensor != nullptr) return found;
    }
  }
  return found;
}

const StoredTensor& Checkpoint::present(const Found& found) const {
  if (found.tensor == nullptr) bad_input("{}: tensor {} is missing", files_.path().string(), found.name);
  return *found.tensor;
}

int64_t Checkpoint::length_of(const TensorName& name) const {
  const StoredTensor& tensor = present(find(name));
  if (tensor.bytes.empty()) bad_input("{}: tensor {} is empty", files_.path().string(), tensor.name);
  return tensor.shape.size() < 2 ? 1 : tensor.shape.front();
}

void Checkpoint::claim(const StoredTensor& tensor, const Shape& shape) {
  if (squeezed(tensor.shape) != squeezed(shape)) {
    bad_input("{}: tensor {} has shape {}, but the configuration calls for {}", files_.path().string(), tensor.name,
              describe(tensor.shape), describe(shape));
  }
  used_.insert(&tensor);
}

Source Checkpoint::take_mxfp4(const StoredTensor& quants, const Shape& shape) {
  const StoredTensor& exponents =
      files_.tensor(quants.name.substr(0, quants.name.size() - quants_ending.size()) + "_scales");
  if (quants.encoding != "u8" || exponents.encoding != "u8" || shape.back() % 32 != 0) {
    bad_input("{}: tensor {} must hold MXFP4 in bytes, in whole blocks of 32", files_.path().string(), quants.name);
  }
  Shape blocks = shape;
  blocks.back() /= 32;
  claim(exponents, blocks);
  blocks.push_back(16);
  claim(quants, blocks);
  return from_mxfp4(quants.bytes, exponents.bytes, shape.back());
}

Source Checkpoint::take_stored(const Found& found, Shape shape) {
  const StoredTensor& tensor = present(found);
  if (tensor.name.ends_with(quants_ending)) return take_mxfp4(tensor, shape);
  const bool turned = found.storage == Storage::transposed;
  if (turned) std::swap(shape[shape.size() - 2], shape.back());
  claim(tensor, shape);
  const kit::Encoding& encoding = encoding_of(files_, tensor);
  const auto width = static_cast<size_t>(shape.back());
  if (width % encoding.block_size != 0) {
    bad_input("{}: tensor {} cannot be split inside a block of {}", files_.path().string(), tensor.name, encoding.name);
  }
  const Source source = {&encoding, tensor.bytes.size() / encoding.row_bytes(width), width, {tensor.bytes}};
  return turned ? transposed(source, shape[shape.size() - 2]) : source;
}

Source Checkpoint::take(const TensorName& name, const Shape& shape) {
  const Found found = find(name);
  if (found.one_expert) {
    std::vector<Source> experts;
    experts.reserve(shape.front());
    for (int64_t expert = 0; expert < shape.front(); ++expert) {
      experts.push_back(take_stored(find(name, expert), {shape.begin() + 1, shape.end()}));
    }
    return joined(std::move(experts));
  }
  Source source = take_stored(found, shape);
  const bool lacks_one = files_.format() != ModelFormat::gguf && layout_.norms_lack_one &&
                         name.module.ends_with("norm") && found.storage != Storage::unshifted;
  if (!lacks_one && found.storage != Storage::logarithm) return source;
  std::vector<float> floats = source.floats();
  for (float& number : floats) number = lacks_one ? 1 + number : -std::exp(number);
  return from_floats(std::move(floats), source.width);
}

void Checkpoint::skip_gguf_layer(uint32_t layer) {
  const std::string prefix = format("blk.{}.", layer);
  for (const StoredTensor& tensor : files_.tensors()) {
    if (tensor.name.starts_with(prefix)) used_.insert(&tensor);
  }
}

bool Checkpoint::ties_output(bool asked) {
  const StoredTensor* output = find({"output"}).tensor;
  if (files_.format() == ModelFormat::gguf) return output == nullptr;
  if (!asked) return false;
  if (output == nullptr) return true;
  const StoredTensor* table = find({"token_embd"}).tensor;
  if (table == nullptr || !start_alike(*table, *output)) return false;
  used_.insert(output);
  return true;
}

void Checkpoint::refuse_leftovers() const {
  for (const StoredTensor& tensor : files_.tensors()) {
    const auto names_it = [&](std::string_view piece) { return tensor.name.find(piece) != std::string::npos; };
    if (used_.contains(&tensor) || std::ranges::any_of(layout_.unused, names_it)) continue;
    bad_input("{}: tensor {} has no place in this architecture and configuration, so this variant is not supported",
              files_.path().string(), tensor.name);
  }
}

}  // namespace engine::models
