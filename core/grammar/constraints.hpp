#pragma once

#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "core/grammar/budget.hpp"
#include "core/grammar/numbers.hpp"
#include "core/json/value.hpp"

namespace engine::grammar {

/// The bits of a set of JSON Schema's types. A number is an integer or a fraction.
enum Type : unsigned {
  null_type = 1,
  boolean_type = 2,
  integer_type = 4,
  fraction_type = 8,
  string_type = 16,
  array_type = 32,
  object_type = 64,
  any_type = 127
};

Type type_of(const JsonValue& value);

/// What several parts of one schema demand of one value, all together.
class Constraints {
 public:
  Constraints(JsonValue root, Budget& budget) : root_(std::move(root)), budget_(&budget) {}

  /// For learning what a schema allows, rather than for enforcing it.
  static Constraints overlooking_unenforceable(JsonValue root, Budget& budget) {
    Constraints constraints(std::move(root), budget);
    constraints.overlooks_unenforceable_ = true;
    return constraints;
  }

  /// Follows $ref and allOf. Throws bad_input, naming the keyword, if there is one that cannot be enforced.
  void add(const JsonValue& schema, size_t depth = 0);

  /// With one of the schemas that the last of `alternatives` lists, in place of that list.
  Constraints choosing(const JsonValue& alternative) const;

  /// The schemas of a member or an item.
  std::vector<JsonValue> of_property(std::string_view name) const;
  std::vector<JsonValue> of_item(size_t index) const;
  std::vector<JsonValue> of_other_properties() const;

  /// Whether it is plain that no value meets both.
  bool excludes(const Constraints& other, bool look_at_members = true) const;

  /// The first use of a keyword, for messages. Absent if there is none.
  JsonValue keyword(std::string_view name) const;

  unsigned types = any_type;
  std::optional<std::vector<JsonValue>> values;  ///< of enum and const
  NumberRange range;
  CountRange length;
  std::vector<JsonValue> patterns;  ///< and formats
  CountRange items;
  size_t prefix_items = 0;
  CountRange property_count;
  std::vector<std::string_view> properties;  ///< declared or required, in order
  std::set<std::string_view> required;
  std::vector<JsonValue> alternatives;  ///< anyOf and oneOf, which are left to the caller

 private:
  void add_keyword(const JsonValue& keyword, size_t depth);
  void restrict_values(const std::vector<JsonValue>& allowed);
  std::vector<JsonValue> items_of(const JsonValue& list) const;
  void add_property(std::string_view name, const JsonValue& source);
  JsonValue resolve(const JsonValue& reference) const;

  JsonValue root_;  // holds the names
  Budget* budget_;
  std::set<std::string_view> known_properties_;
  bool overlooks_unenforceable_ = false;
  std::vector<JsonValue> parts_;
};

}  // namespace engine::grammar
