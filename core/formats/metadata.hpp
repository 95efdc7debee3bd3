#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace engine {

struct MetadataNode;
class MetadataTree;

/// One place in a file's tree of values: GGUF key-value pairs or parsed JSON. It is cheap to copy and keeps the tree
/// alive, and with it every string_view that it hands out. Looking up what is not there gives an absent value, so
/// lookups chain. A getter throws bad_input, naming the file and the key, if the value is absent or of another kind.
class Metadata {
 public:
  /// JSON's null counts as absent.
  enum class Kind : uint8_t { absent, boolean, integer, real, string, array, object };

  Metadata() = default;
  explicit Metadata(std::shared_ptr<const MetadataTree> tree);

  Kind kind() const;
  explicit operator bool() const { return kind() != Kind::absent; }

  /// A member of an object. GGUF keys are flat, dots included: metadata["llama.block_count"].
  Metadata operator[](std::string_view key) const;

  /// The number of an array's items or an object's members; 0 if absent.
  size_t size() const;
  /// An array's item or an object's member, in the file's order.
  Metadata at(size_t index) const;
  std::string_view key_at(size_t index) const;
  std::vector<Metadata> items() const;

  bool boolean() const;
  int64_t integer() const;
  int64_t integer_in(int64_t lowest, int64_t highest) const;
  /// Takes integers too.
  double real() const;
  std::string_view string() const;

  /// The fallback stands in for an absent value only; one of another kind is still an error.
  bool boolean_or(bool fallback) const { return *this ? boolean() : fallback; }
  int64_t integer_or(int64_t fallback) const { return *this ? integer() : fallback; }
  double real_or(double fallback) const { return *this ? real() : fallback; }
  std::string_view string_or(std::string_view fallback) const { return *this ? string() : fallback; }

  std::vector<int64_t> integers() const;
  std::vector<double> reals() const;
  std::vector<std::string_view> strings() const;

  /// "config.json: rope_scaling.factor". It searches the tree, so keep it for messages.
  std::string where() const;
  /// Throws bad_input with "WHERE PROBLEM": refuse("must be even").
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  Metadata child(const MetadataNode* node) const;
  const MetadataNode& expect(Kind wanted) const;

  std::shared_ptr<const MetadataTree> tree_;
  const MetadataNode* node_ = nullptr;
  std::string missing_;  // if not empty, the keys that were sought in vain below node_
};

}  // namespace engine
