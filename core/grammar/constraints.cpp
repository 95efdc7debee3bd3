#include "core/grammar/constraints.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/base/format.hpp"
#include "core/base/percent_encoding.hpp"

namespace engine::grammar {
namespace {

using Kind = JsonValue::Kind;

constexpr size_t max_reference_depth = 64;
constexpr size_t max_parts = 256;
constexpr size_t max_properties = 1000;

// Any other keyword that is not handled below is an annotation, by the standard's own rule.
constexpr std::array unenforceable = {
    "not",          "if",          "contains",         "multipleOf",        "patternProperties",
    "dependencies", "$dynamicRef", "dependentSchemas", "dependentRequired", "unevaluatedProperties",
    "uniqueItems",  "$id",         "$recursiveRef",    "propertyNames",     "unevaluatedItems"};

bool demands_nothing(const JsonValue& keyword) {
  if (keyword.key() == "uniqueItems") return !keyword.boolean();
  return keyword.key() == "propertyNames" && keyword.json().text() == R"({"type": "string"})";
}

unsigned types_named(const std::vector<JsonValue>& names) {
  using Entry = std::pair<std::string_view, unsigned>;
  constexpr Entry by_name[] = {{"null", null_type},       {"boolean", boolean_type},
                               {"integer", integer_type}, {"array", array_type},
                               {"string", string_type},   {"number", integer_type | fraction_type},
                               {"object", object_type}};
  unsigned types = 0;
  for (const JsonValue& each : names) {
    const Entry* found = std::ranges::find(by_name, each.string(), &Entry::first);
    if (found == std::end(by_name)) each.reject("is not one of JSON Schema's types");
    types |= found->second;
  }
  return types;
}

// Equal for values that JSON Schema holds equal.
std::string canonical(const JsonValue& value, Budget& budget) {
  std::string text;
  if (value.is(Kind::array) || value.is(Kind::object)) {
    std::vector<std::string> parts;
    for (const JsonValue& child : value.is(Kind::array) ? value.items() : value.members()) {
      parts.push_back(Json(child.key()).text() + canonical(child, budget));
    }
    if (value.is(Kind::object)) std::ranges::sort(parts);
    text = (value.is(Kind::array) ? "[" : "{") + join(parts) + ")";
  } else {
    text = value.is(Kind::number) ? format("{}", value.number() + 0.0) : value.json().text();
  }
  budget.spend(8 + text.size() / 16);
  return text;
}

std::string unescape_pointer(std::string_view part) {
  const std::string decoded = percent_decoded(part);
  std::string text;
  for (size_t index = 0; index < decoded.size(); ++index) {
    const bool is_escape = decoded[index] == '~' && index + 1 < decoded.size();
    text += !is_escape ? decoded[index] : decoded[++index] == '1' ? '/' : '~';
  }
  return text;
}

}  // namespace

Type type_of(const JsonValue& value) {
  if (value.is(Kind::number)) return value.number() == std::floor(value.number()) ? integer_type : fraction_type;
  if (value.is(Kind::string)) return string_type;
  if (value.is(Kind::array)) return array_type;
  if (value.is(Kind::object)) return object_type;
  return value.is(Kind::boolean) ? boolean_type : null_type;
}

void Constraints::add(const JsonValue& schema, size_t depth) {
  if (depth > max_reference_depth) schema.reject("refers to itself, or through too many others");
  if (schema.is(Kind::boolean)) {
    if (!schema.boolean()) types = 0;
    return;
  }
  if (!schema.is(Kind::object)) schema.reject("must be a schema: an object, true or false");
  if (parts_.size() == max_parts) schema.reject(format("is one of over {} schemas for one value", max_parts));
  parts_.push_back(schema);
  for (const JsonValue& keyword : schema.members()) {
    const bool names_the_root = keyword.key() == "$id" && schema.identity() == root_.identity();
    budget_->spend(4);
    if (!names_the_root) add_keyword(keyword, depth);
  }
}

Constraints Constraints::choosing(const JsonValue& alternative) const {
  const size_t held = (values ? values->size() : 0) + properties.size() + parts_.size();
  budget_->spend(4 + 3 * held);
  Constraints chosen = *this;
  chosen.alternatives.pop_back();
  chosen.add(alternative);
  return chosen;
}

std::vector<JsonValue> Constraints::items_of(const JsonValue& list) const {
  std::vector<JsonValue> all = list.items();
  budget_->spend(2 * all.size());
  return all;
}

void Constraints::add_keyword(const JsonValue& keyword, size_t depth) {
  const std::string& name = keyword.key();
  const auto count = [&] { return static_cast<uint32_t>(std::min<int64_t>(keyword.integer(0), unbounded - 1)); };
  const auto counts = [&]() -> CountRange& {
    return name.ends_with("Length") ? length : name.ends_with("Items") ? items : property_count;
  };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (name == "$ref") {
    add(resolve(keyword), depth + 1);
  } else if (name == "allOf") {
    for (const JsonValue& part : items_of(keyword)) add(part, depth + 1);
  } else if (name == "anyOf" || name == "oneOf") {
    alternatives.push_back(keyword);
  } else if (name == "type") {
    types &= types_named(keyword.is(Kind::array) ? items_of(keyword) : std::vector{keyword});
  } else if (name == "enum" || name == "const") {
    restrict_values(name == "enum" ? items_of(keyword) : std::vector{keyword});
  } else if (name == "minimum" || name == "exclusiveMinimum") {
    const double bound = keyword.number();
    range.lowest = std::max(range.lowest, name == "minimum" ? bound : std::nextafter(bound, infinity));
  } else if (name == "maximum" || name == "exclusiveMaximum") {
    const double bound = keyword.number();
    range.highest = std::min(range.highest, name == "maximum" ? bound : std::nextafter(bound, -infinity));
  } else if (name == "minLength" || name == "minItems" || name == "minProperties") {
    counts().least = std::max(counts().least, count());
  } else if (name == "maxLength" || name == "maxItems" || name == "maxProperties") {
    counts().most = std::min(counts().most, count());
  } else if (name == "pattern" || name == "format") {
    patterns.push_back(keyword);
  } else if (name == "prefixItems") {
    prefix_items = std::max(prefix_items, items_of(keyword).size());
    if (prefix_items > max_properties) keyword.reject(format("has over {} items", max_properties));
  } else if (name == "properties") {
    for (const JsonValue& property : keyword.members()) add_property(property.key(), keyword);
  } else if (name == "required") {
    // The declared order counts, even if this keyword comes first.
    for (const JsonValue& property : parts_.back()["properties"].members()) add_property(property.key(), keyword);
    for (const JsonValue& property : items_of(keyword)) {
      add_property(property.string(), keyword);
      required.insert(property.string());
    }
  } else if (!overlooks_unenforceable_ && std::ranges::count(unenforceable, name) > 0 && !demands_nothing(keyword)) {
    keyword.reject(format("cannot be enforced: the keyword {} is not supported", name));
  }
}

void Constraints::add_property(std::string_view name, const JsonValue& source) {
  budget_->spend(3 + name.size() / 16);
  if (!known_properties_.insert(name).second) return;
  if (properties.size() == max_properties) source.reject(format("names over {} properties", max_properties));
  properties.push_back(name);
}

void Constraints::restrict_values(const std::vector<JsonValue>& allowed) {
  budget_->spend(allowed.size());
  if (values) {
    std::set<std::string> spellings;
    for (const JsonValue& value : allowed) spellings.insert(canonical(value, *budget_));
    std::erase_if(*values, [&](const JsonValue& value) { return !spellings.contains(canonical(value, *budget_)); });
  } else {
    values = allowed;
  }
  unsigned present = 0;
  for (const JsonValue& value : *values) present |= type_of(value);
  types &= present;
}

JsonValue Constraints::resolve(const JsonValue& reference) const {
  std::string_view pointer = reference.string();
  if (pointer != "#" && !pointer.starts_with("#/")) reference.reject("must point into this schema, as #/$defs/NAME");
  budget_->spend(pointer.size() / 2);
  JsonValue target = root_;
  for (pointer.remove_prefix(1); !pointer.empty();) {
    const size_t end = std::min(pointer.find('/', 1), pointer.size());
    const std::string part = unescape_pointer(pointer.substr(1, end - 1));
    pointer.remove_prefix(end);
    if (target.is(Kind::array)) {
      const std::vector<JsonValue> children = items_of(target);
      size_t index = children.size();
      std::from_chars(part.data(), part.data() + part.size(), index);
      target = index < children.size() ? children[index] : JsonValue();
    } else {
      target = target.is(Kind::object) ? target[part] : JsonValue();
    }
  }
  if (!target) reference.reject("points to nothing");
  return target;
}

std::vector<JsonValue> Constraints::of_property(std::string_view name) const {
  budget_->spend(parts_.size() * (3 + name.size() / 16));
  std::vector<JsonValue> schemas;
  for (const JsonValue& part : parts_) {
    const JsonValue declared = part["properties"][name];
    const JsonValue schema = declared.is(Kind::absent) ? part["additionalProperties"] : declared;
    if (!schema.is(Kind::absent)) schemas.push_back(schema);
  }
  return schemas;
}

std::vector<JsonValue> Constraints::of_other_properties() const {
  budget_->spend(parts_.size());
  std::vector<JsonValue> schemas;
  for (const JsonValue& part : parts_) {
    if (const JsonValue schema = part["additionalProperties"]) schemas.push_back(schema);
  }
  return schemas;
}

std::vector<JsonValue> Constraints::of_item(size_t index) const {
  budget_->spend(2 * parts_.size());
  std::vector<JsonValue> schemas;
  for (const JsonValue& part : parts_) {
    const std::vector<JsonValue> prefix = items_of(part["prefixItems"]);
    if (const JsonValue schema = index < prefix.size() ? prefix[index] : part["items"]) schemas.push_back(schema);
  }
  return schemas;
}

bool Constraints::excludes(const Constraints& other, bool look_at_members) const {
  budget_->spend(2);
  Constraints both(root_, *budget_);
  both.types = types & other.types;
  if (values) both.restrict_values(*values);
  if (other.values) both.restrict_values(*other.values);
  if (both.types != object_type || !look_at_members) return both.types == 0;

  const auto has_telling_member = [&](const Constraints& demanding) {
    return std::ranges::any_of(demanding.required, [&](std::string_view name) {
      Constraints mine(root_, *budget_);
      Constraints theirs(root_, *budget_);
      for (const JsonValue& schema : of_property(name)) mine.add(schema);
      for (const JsonValue& schema : other.of_property(name)) theirs.add(schema);
      return mine.excludes(theirs, false);
    });
  };
  return has_telling_member(*this) || has_telling_member(other);
}

JsonValue Constraints::keyword(std::string_view name) const {
  budget_->spend(parts_.size());
  for (const JsonValue& part : parts_) {
    if (part[name]) return part[name];
  }
  return {};
}

}  // namespace engine::grammar
