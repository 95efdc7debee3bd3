#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace engine::testing {

template <typename Number>
std::string little_endian(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Writes the bytes of a GGUF file, right or wrong.
class GgufBuilder {
 public:
  explicit GgufBuilder(uint32_t version = 3) : version_(version) {}

  GgufBuilder& raw(std::string_view key, uint32_t type, std::string_view value) {
    keys_ += sized(key) + little_endian(type) + std::string(value);
    ++key_count_;
    return *this;
  }

  GgufBuilder& integer(std::string_view key, uint32_t value) { return raw(key, 4, little_endian(value)); }
  GgufBuilder& boolean(std::string_view key, bool value) { return raw(key, 7, little_endian(value)); }
  GgufBuilder& string(std::string_view key, std::string_view value) { return raw(key, 8, sized(value)); }

  GgufBuilder& integers(std::string_view key, const std::vector<int32_t>& values) {
    std::string items = array_header(5, values.size());
    for (const int32_t value : values) items += little_endian(value);
    return raw(key, 9, items);
  }

  GgufBuilder& strings(std::string_view key, const std::vector<std::string>& values) {
    std::string items = array_header(8, values.size());
    for (const std::string& value : values) items += sized(value);
    return raw(key, 9, items);
  }

  GgufBuilder& alignment(uint32_t bytes) {
    alignment_ = bytes;
    return integer("general.alignment", bytes);
  }

  /// The shape is in GGUF's order, innermost first.
  GgufBuilder& tensor(std::string_view name, const std::vector<uint64_t>& shape, uint32_t type, std::string_view data) {
    data_ = padded(data_);
    tensors_ += sized(name) + little_endian<uint32_t>(shape.size());
    for (const uint64_t size : shape) tensors_ += little_endian(size);
    tensors_ += little_endian(type) + little_endian<uint64_t>(data_.size());
    data_ += data;
    ++tensor_count_;
    return *this;
  }

  std::string bytes() const {
    const std::string counts = little_endian(tensor_count_) + little_endian(key_count_);
    const std::string header = "GGUF" + little_endian(version_) + counts + keys_ + tensors_;
    return data_.empty() ? header : padded(header) + data_;
  }

  static std::string array_header(uint32_t type, uint64_t count) { return little_endian(type) + little_endian(count); }

 private:
  static std::string sized(std::string_view text) { return little_endian<uint64_t>(text.size()) + std::string(text); }

  std::string padded(std::string bytes) const {
    bytes.resize((bytes.size() + alignment_ - 1) / alignment_ * alignment_);
    return bytes;
  }

  uint32_t version_;
  uint32_t alignment_ = 32;
  uint64_t key_count_ = 0;
  uint64_t tensor_count_ = 0;
  std::string keys_, tensors_, data_;
};

}  // namespace engine::testing
