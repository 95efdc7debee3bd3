#include "core/text/jinja/access.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/characters.hpp"
#include "core/text/jinja/strings.hpp"

namespace engine::jinja {
namespace {

Value loop_attribute(const Loop& loop, const Value& key) {
  const std::string_view name = key.view();
  const size_t size = loop.items.size();
  const auto number = [](size_t value) { return Value::integer(static_cast<int64_t>(value)); };
  if (name == "index0") return number(loop.index);
  if (name == "index") return number(loop.index + 1);
  if (name == "first") return Value::boolean(loop.index == 0);
  if (name == "last") return Value::boolean(loop.index + 1 == size);
  if (name == "length") return number(size);
  if (name == "revindex") return number(size - loop.index);
  if (name == "revindex0") return number(size - loop.index - 1);
  if (name == "depth0") return number(loop.depth);
  if (name == "depth") return number(loop.depth + 1);
  if (name == "previtem" && loop.index > 0 && loop.index < size) return loop.items[loop.index - 1];
  if (name == "nextitem" && loop.index + 1 < size) return loop.items[loop.index + 1];
  return Value::undefined(key);
}

Value bound_method(const Value& object, const Value& name) {
  const Builtin method = name.is(Kind::string) ? find_method(object, name.view()) : nullptr;
  if (method == nullptr) return Value::undefined(name);
  return Value::function([method, object](const Arguments& arguments) { return method(object, arguments); });
}

Value characters_between(const Text& text, int64_t start, int64_t stop) {
  const size_t begin = character_offset(text.view(), start);
  return Value(text.slice(begin, begin + character_offset(text.view().substr(begin), std::max(stop, start) - start)));
}

Value own_item(const Value& object, const Value& key) {
  object.require_defined();
  if (object.is(Kind::dict) || object.is(Kind::name_space)) {
    if (const Value* item = object.dict().find(key)) return *item;
  } else if (object.is(Kind::loop) && key.is(Kind::string)) {
    return loop_attribute(object.loop(), key);
  } else if (key.is_integral() && (object.has_items() || object.is(Kind::string))) {
    const auto size = static_cast<int64_t>(length(object));
    const int64_t index = key.as_integer() + (key.as_integer() < 0 ? size : 0);
    if (index >= 0 && index < size) {
      return object.has_items() ? object.list().items()[index] : characters_between(object.text(), index, index + 1);
    }
    Sandbox::spend_steps(6);
    return Value::undefined(Value(format("[{}]", key.as_integer())));
  }
  return Value::undefined(key);
}

}  // namespace

Value get_attribute(const Value& object, const Value& name) {
  const Value method = bound_method(object, name);
  return method.is_defined() ? method : own_item(object, name);
}

Value get_item(const Value& object, const Value& key) {
  const Value item = own_item(object, key);
  return item.is_defined() || !key.is(Kind::string) ? item : bound_method(object, key);
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.has_items() && !object.is(Kind::string)) object.reject("a list or a string to slice");
  const auto size = static_cast<int64_t>(length(object));
  const int64_t stride = std::clamp(step.integer_or(1), -size - 1, size + 1);
  if (stride == 0) bad_input("the step of a slice cannot be zero");

  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto resolve = [&](const Value& bound, int64_t fallback) {
    if (bound.is(Kind::none)) return fallback;
    return std::clamp(bound.as_integer() + (bound.as_integer() < 0 ? size : 0), lowest, highest);
  };
  const int64_t first = resolve(start, stride > 0 ? lowest : highest);
  const int64_t end = resolve(stop, stride > 0 ? highest : lowest);
  if (object.is(Kind::string) && stride == 1) return characters_between(object.text(), first, end);

  const Values characters = object.has_items() ? Values() : split_characters(object.text());
  const Values& items = object.has_items() ? object.list().items() : characters;
  Values chosen;
  chosen.reserve(std::max<int64_t>((end - first) / stride + 1, 0));
  for (int64_t index = first; stride > 0 ? index < end : index > end; index += stride) chosen.push_back(items[index]);
  if (object.has_items()) return Value(std::move(chosen), object.kind());
  Text text;
  for (const Value& character : chosen) text.append(character.text());
  return Value(std::move(text));
}

size_t length(const Value& value) {
  if (value.has_items()) return value.list().items().size();
  if (value.is(Kind::string)) return count_characters(value.view());
  if (value.is(Kind::dict)) return value.dict().entries().size();
  if (value.is_defined()) bad_input("'{}' object has no length", value.type_name());
  return 0;
}

Values iterate(const Value& value) {
  if (value.is(Kind::string)) return split_characters(value.text());
  Values items;
  if (value.has_items()) {
    items = value.list().items();
  } else if (value.is(Kind::dict)) {
    for (const auto& entry : value.dict().entries()) items.push_back(entry.first);
  } else if (value.is_defined()) {
    bad_input("'{}' object is not iterable", value.type_name());
  }
  Sandbox::spend_bytes(items.size() * sizeof(Value));
  return items;
}

Values pairs(const Dict& dict) {
  Values result;
  for (const auto& [key, value] : dict.entries()) result.emplace_back(Values{key, value}, Kind::tuple);
  return result;
}

}  // namespace engine::jinja
