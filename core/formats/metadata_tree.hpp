#pragma once

#include <memory>
#include <memory_resource>
#include <span>
#include <string>

#include "core/formats/metadata.hpp"

namespace engine {

/// Sixteen bytes, because a vocabulary has half a million of them.
struct MetadataNode {
  Metadata::Kind kind = Metadata::Kind::absent;
  uint32_t size = 0;  ///< Of a string or of the children, which in an object are keys and values in turn.
  union {
    int64_t integer = 0;
    double real;
    const char* text;
    const MetadataNode* first_child;
  };

  static MetadataNode of_boolean(bool value) { return {.kind = Metadata::Kind::boolean, .integer = value}; }
  static MetadataNode of_integer(int64_t value) { return {.kind = Metadata::Kind::integer, .integer = value}; }
  static MetadataNode of_real(double value) { return {.kind = Metadata::Kind::real, .real = value}; }
  static MetadataNode of_string(std::string_view value) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is kept beside the pointer
    return {.kind = Metadata::Kind::string, .size = static_cast<uint32_t>(value.size()), .text = value.data()};
  }

  std::string_view string() const { return {text, size}; }
  std::span<const MetadataNode> children() const {
    if (kind != Metadata::Kind::array && kind != Metadata::Kind::object) return {};
    return {first_child, size};
  }
};

/// What a parser fills and a Metadata points into.
class MetadataTree {
 public:
  /// `backing` owns the bytes of the strings that the tree does not keep itself.
  explicit MetadataTree(std::string file, std::shared_ptr<const void> backing = nullptr)
      : file_(std::move(file)), backing_(std::move(backing)) {}

  /// Counts values against the limits. Call it before allocating them.
  void admit(uint64_t count, int depth);
  /// These keep a copy.
  MetadataNode container(Metadata::Kind kind, std::span<const MetadataNode> children);
  MetadataNode string(std::string_view text);

  void set_root(MetadataNode root) { root_ = root; }
  const MetadataNode& root() const { return root_; }
  const std::string& file() const { return file_; }

 private:
  std::string file_;
  std::shared_ptr<const void> backing_;
  std::pmr::monotonic_buffer_resource memory_{std::pmr::new_delete_resource()};
  uint64_t values_ = 0;
  MetadataNode root_;
};

}  // namespace engine
