#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/json/writer.hpp"

namespace engine {

/// A part of a JSON document from a stranger. Copies share the document, and objects keep the order of their keys.
/// Reading a value as what it is not is bad input, with a message that gives its place: "messages[2].role must be ...".
class JsonValue {
 public:
  enum class Kind { absent, null, boolean, number, string, array, object };

  static constexpr size_t max_values = 500'000;

  JsonValue() = default;

  /// Throws bad_input if the text is not JSON, is nested over 64 deep, or has over `max_values` values or an object
  /// with over 100,000. Messages call it `name`. Of two members with one key the later counts.
  static JsonValue parse(std::string_view text, std::string_view name);
  /// Absent where `parse` would throw.
  static JsonValue try_parse(std::string_view text);

  Kind kind() const;
  bool is(Kind kind) const { return this->kind() == kind; }
  /// Neither absent nor null.
  explicit operator bool() const { return kind() > Kind::null; }
  bool operator==(std::string_view text) const { return is(Kind::string) && string() == text; }

  /// A member of an object. These three take an absent or null value for an empty one.
  JsonValue operator[](std::string_view key) const;
  std::vector<JsonValue> members() const;
  std::vector<JsonValue> items() const;
  /// The key of a member.
  const std::string& key() const;

  const std::string& string() const;
  bool boolean() const;
  double number() const;
  int64_t integer(int64_t lowest, int64_t highest = std::numeric_limits<int64_t>::max()) const;
  std::string string_or(std::string_view fallback) const { return *this ? string() : std::string(fallback); }
  bool boolean_or(bool fallback) const { return *this ? boolean() : fallback; }

  /// Numbers keep their spelling.
  Json json() const;
  /// The number of values in this one, itself included.
  size_t count() const;
  /// The same for two handles of one value.
  const void* identity() const { return node_.get(); }

  std::string path() const;
  /// Throws bad_input: the path, and then the complaint.
  [[noreturn]] void reject(std::string_view complaint) const;

 private:
  struct Node;
  class Builder;

  JsonValue child(const Node* node) const;
  const Node& require(Kind kind, std::string_view name) const;

  std::shared_ptr<const Node> node_;  // of the nearest value that exists
  std::string missing_;               // the path from there, if this one is absent
};

}  // namespace engine
