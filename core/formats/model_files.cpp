#include "core/formats/model_files.hpp"

#include <set>
#include <unordered_map>
#include <utility>

#include "core/base/error.hpp"
#include "core/formats/json.hpp"
#include "core/formats/stored_file.hpp"
#include "core/formats/tensor_file.hpp"

namespace engine {
namespace {

std::string shard_suffix(int64_t index, int64_t count) { return format("-{:05}-of-{:05}.gguf", index + 1, count); }

}  // namespace

struct ModelFiles::Contents {
  ModelFormat format = ModelFormat::hugging_face;
  std::filesystem::path path;
  Metadata metadata;
  Metadata generation_config;
  std::vector<std::shared_ptr<const os::MappedFile>> mappings;
  std::vector<StoredTensor> tensors;
  std::unordered_map<std::string, size_t> positions;
  std::vector<TensorFile> shards;  // not yet added
  size_t shard_tensors = 0;

  void add(TensorFile file) {
    mappings.push_back(std::move(file.mapping));
    for (StoredTensor& tensor : file.tensors) {
      if (!positions.emplace(tensor.name, tensors.size()).second) {
        bad_input("{} is malformed: tensor {} is defined twice", file.name, tensor.name);
      }
      tensors.push_back(std::move(tensor));
    }
  }

  /// Shards are counted as they are read and indexed only afterwards, which takes longer.
  void keep_shard(TensorFile shard) {
    shard_tensors += shard.tensors.size();
    if (shard_tensors > limit::tensors) {
      bad_input("{} has more than the limit of {} tensors", path.string(), limit::tensors);
    }
    shard.metadata = {};
    shards.push_back(std::move(shard));
  }

  void add_shards() {
    for (TensorFile& shard : std::exchange(shards, {})) add(std::move(shard));
  }

  void open_single(TensorFile file) {
    metadata = file.metadata;
    add(std::move(file));
  }

  void open_gguf() {
    format = ModelFormat::gguf;
    TensorFile given = read_gguf(path);
    const Metadata count = given.metadata["split.count"];
    if (count.integer_or(1) <= 1) return open_single(std::move(given));
    open_gguf_shards(std::move(given), count.integer_in(2, limit::shards));
  }

  void open_gguf_shards(TensorFile given_shard, int64_t count) {
    const int64_t given = given_shard.metadata["split.no"].integer_in(0, count - 1);
    std::string stem = path.string();
    const std::string suffix = shard_suffix(given, count);
    if (!stem.ends_with(suffix)) {
      bad_input("{} is shard {} of {}, so its name must end in {} for the others to be found", stem, given + 1, count,
                suffix);
    }
    stem.resize(stem.size() - suffix.size());
    for (int64_t index = 0; index < count; ++index) {
      const std::string name = stem + shard_suffix(index, count);
      if (!os::is_present(name)) bad_input("{} is missing; the model needs all {} of its shards", name, count);
      TensorFile shard = index == given ? std::exchange(given_shard, {}) : read_gguf(name);
      if (shard.metadata["split.no"].integer() != index || shard.metadata["split.count"].integer() != count) {
        bad_input("{} is not shard {} of {}, as its name says", name, index + 1, count);
      }
      if (index == 0) metadata = shard.metadata;
      keep_shard(std::move(shard));
    }
    add_shards();
    const Metadata total = metadata["split.tensors.count"];
    if (total && total.integer() != std::ssize(tensors)) {
      total.refuse(engine::format("is {}, but the shards hold {}", total.integer(), tensors.size()));
    }
  }

  void open_folder() {
    if (!os::is_present(path / "config.json")) {
      bad_input("{} has no config.json: give a Hugging Face folder, or the path of a GGUF file", path.string());
    }
    metadata = read_json(path / "config.json");
    generation_config = read_optional_json(path / "generation_config.json");
    if (os::is_present(path / "model.safetensors")) return add(read_safetensors(path / "model.safetensors"));
    if (const Metadata index = read_optional_json(path / "model.safetensors.index.json", limit::large_json_bytes)) {
      open_indexed_shards(index["weight_map"]);
    }
  }

  void open_indexed_shards(const Metadata& weight_map) {
    if (weight_map.size() == 0) weight_map.refuse("is missing or empty");
    limit::require_at_most(weight_map, limit::tensors, "tensors");
    std::set<std::string_view> names;
    for (size_t index = 0; index < weight_map.size(); ++index) {
      const Metadata name = weight_map.at(index);
      if (!names.insert(name.string()).second) continue;
      if (name.string().size() > limit::name_bytes) {
        name.refuse(engine::format("is longer than the limit of {} bytes", limit::name_bytes));
      }
      if (!stays_in_folder(name.string())) name.refuse("names a file outside the model's folder");
      if (names.size() > limit::shards) {
        weight_map.refuse(engine::format("names more than the limit of {} shards", limit::shards));
      }
    }
    uint64_t header_bytes = 0;
    for (const std::string_view name : names) {
      TensorFile shard = read_safetensors(path / name, header_bytes);
      header_bytes += shard.header_bytes;
      keep_shard(std::move(shard));
    }
    add_shards();
    for (size_t index = 0; index < weight_map.size(); ++index) {
      if (!positions.contains(std::string(weight_map.key_at(index)))) weight_map.at(index).refuse("is in no shard");
    }
  }
};

ModelFiles ModelFiles::open(const std::filesystem::path& path) {
  auto contents = std::make_shared<Contents>();
  contents->path = path;
  std::error_code ignored;  // opening it as a file reports the cause
  if (std::filesystem::is_directory(path, ignored)) {
    contents->open_folder();
  } else if (path.extension() == ".safetensors") {
    contents->open_single(read_safetensors(path));
  } else {
    contents->open_gguf();
  }
  return ModelFiles(std::move(contents));
}

ModelFormat ModelFiles::format() const { return contents_->format; }
const std::filesystem::path& ModelFiles::path() const { return contents_->path; }
const Metadata& ModelFiles::metadata() const { return contents_->metadata; }
const Metadata& ModelFiles::generation_config() const { return contents_->generation_config; }
std::span<const StoredTensor> ModelFiles::tensors() const { return contents_->tensors; }

const StoredTensor* ModelFiles::find_tensor(std::string_view name) const {
  const auto found = contents_->positions.find(std::string(name));
  return found == contents_->positions.end() ? nullptr : &contents_->tensors[found->second];
}

const StoredTensor& ModelFiles::tensor(std::string_view name) const {
  if (const StoredTensor* found = find_tensor(name)) return *found;
  if (contents_->mappings.empty()) {
    bad_input("{} has no weights: it needs model.safetensors, or shards with their index", path().string());
  }
  bad_input("{} has no tensor {}", path().string(), name);
}

void ModelFiles::read_ahead(std::span<const std::byte> bytes) const {
  for (const auto& mapping : contents_->mappings) mapping->read_ahead(bytes);
}

void ModelFiles::drop_pages(std::span<const std::byte> bytes) const {
  for (const auto& mapping : contents_->mappings) mapping->drop_pages(bytes);
}

}  // namespace engine
