// The methods of Python's strings, lists and dicts, and of the loop variable.

#include <algorithm>

#include "core/base/error.hpp"
#include "core/text/jinja/access.hpp"
#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/characters.hpp"
#include "core/text/jinja/interpolation.hpp"
#include "core/text/jinja/operators.hpp"
#include "core/text/jinja/printing.hpp"
#include "core/text/jinja/strings.hpp"

namespace engine::jinja {
namespace {

template <Ends Where>
Value stripped(const Value& self, const Arguments& arguments) {
  return Value(strip(self.text(), Where, arguments.bind("chars")[0]));
}

template <Case Wanted>
Value in_case(const Value& self, const Arguments& arguments) {
  arguments.bind();
  return Value(change_case(self.text(), Wanted));
}

template <auto Split>
Value parts(const Value& self, const Arguments& arguments) {
  const auto [separator, limit] = arguments.bind("sep", "maxsplit");
  return Value(Split(self.text(), separator, limit.integer_or(-1)));
}

Value lines(const Value& self, const Arguments& arguments) {
  return Value(split_lines(self.text(), arguments.bind("keepends")[0].is_true()));
}

template <Ends Where>
bool has_affix(std::string_view text, std::string_view affix) {
  Sandbox::spend_bytes(8 + affix.size());
  return Where == Ends::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Ends Where>
Value has_any_affix(const Value& self, const Arguments& arguments) {
  const auto [affix] = arguments.bind("affix");
  for (const Value& choice : affix.is(Kind::tuple) ? iterate(affix) : Values{affix}) {
    if (has_affix<Where>(self.view(), choice.view())) return Value::boolean(true);
  }
  return Value::boolean(false);
}

template <Ends Where>
Value without_affix(const Value& self, const Arguments& arguments) {
  const auto [affix] = arguments.bind("affix");
  if (!has_affix<Where>(self.view(), affix.view())) return self;
  const size_t begin = Where == Ends::left ? affix.view().size() : 0;
  return Value(self.text().slice(begin, begin + self.view().size() - affix.view().size()));
}

Value replaced(const Value& self, const Arguments& arguments) {
  const auto [old_part, new_part, count] = arguments.bind("old", "new", "count");
  return Value(replace(self.text(), old_part.view(), new_part.text(), count.integer_or(-1)));
}

template <Ends From>
Value position(const Value& self, const Arguments& arguments) {
  const auto [part, start] = arguments.bind("sub", "start");
  const std::string_view text = self.view();
  int64_t skipped = start.integer_or(0);
  if (skipped < 0) skipped = std::max<int64_t>(skipped + static_cast<int64_t>(length(self)), 0);
  const size_t from = character_offset(text, skipped);
  const size_t found = From == Ends::left ? find_first(text, part.view(), from) : find_last(text, part.view());
  if (found == std::string_view::npos || found < from) return Value::integer(-1);
  return Value::integer(static_cast<int64_t>(count_characters(text.substr(0, found))));
}

Value required_position(const Value& self, const Arguments& arguments) {
  Value found = position<Ends::left>(self, arguments);
  if (found.as_integer() < 0) bad_input("the substring was not found");
  return found;
}

Value count_parts(const Value& self, const Arguments& arguments) {
  return Value::integer(static_cast<int64_t>(split(self.text(), Value(arguments.bind("sub")[0].text()), -1).size()) -
                        1);
}

Value joined(const Value& self, const Arguments& arguments) {
  const Values items = iterate(arguments.bind("iterable")[0]);
  Text text;
  for (const Value& item : items) {
    if (&item != items.data()) text.append(self.text());
    text.append(item.text());
  }
  return Value(std::move(text));
}

Value formatted(const Value& self, const Arguments& arguments) {
  return Value(interpolate_braces(self.text(), arguments));
}

template <bool (*Holds)(char32_t)>
Value all_characters(const Value& self, const Arguments& arguments) {
  arguments.bind();
  for (size_t offset = 0; offset < self.view().size();) {
    const Character character = character_at(self.view(), offset);
    if (!Holds(character.code)) return Value::boolean(false);
    offset += character.size;
  }
  return Value::boolean(self.is_true());
}

constexpr NamedBuiltin string_methods[] = {
    {"capitalize", in_case<Case::capitalized>},
    {"count", count_parts},
    {"endswith", has_any_affix<Ends::right>},
    {"find", position<Ends::left>},
    {"format", formatted},
    {"index", required_position},
    {"isalpha", all_characters<is_letter>},
    {"isdigit", all_characters<is_digit>},
    {"isspace", all_characters<is_space>},
    {"join", joined},
    {"lower", in_case<Case::lower>},
    {"lstrip", stripped<Ends::left>},
    {"removeprefix", without_affix<Ends::left>},
    {"removesuffix", without_affix<Ends::right>},
    {"replace", replaced},
    {"rfind", position<Ends::right>},
    {"rsplit", parts<split_from_right>},
    {"rstrip", stripped<Ends::right>},
    {"split", parts<split>},
    {"splitlines", lines},
    {"startswith", has_any_affix<Ends::left>},
    {"strip", stripped<Ends::both>},
    {"title", in_case<Case::title>},
    {"upper", in_case<Case::upper>},
};

Value count_items(const Value& self, const Arguments& arguments) {
  const auto [wanted] = arguments.bind("value");
  int64_t count = 0;
  for (const Value& item : self.list().items()) count += equal(item, wanted) ? 1 : 0;
  return Value::integer(count);
}

Value index_of(const Value& self, const Arguments& arguments) {
  const auto [wanted] = arguments.bind("value");
  const Values& items = self.list().items();
  for (const Value& item : items) {
    if (equal(item, wanted)) return Value::integer(&item - items.data());
  }
  bad_input("{} is not in the list", represent(wanted).view());
}

Value append(const Value& self, const Arguments& arguments) {
  self.list().insert(length(self), arguments.bind("object")[0]);
  return Value::none();
}

Value extend(const Value& self, const Arguments& arguments) {
  for (const Value& item : iterate(arguments.bind("iterable")[0])) self.list().insert(length(self), item);
  return Value::none();
}

Value insert(const Value& self, const Arguments& arguments) {
  const auto [where, item] = arguments.bind("index", "object");
  const auto size = static_cast<int64_t>(length(self));
  self.list().insert(std::clamp<int64_t>(where.as_integer() + (where.as_integer() < 0 ? size : 0), 0, size), item);
  return Value::none();
}

Value pop_item(const Value& self, const Arguments& arguments) {
  const int64_t index = arguments.bind("index")[0].integer_or(-1);
  const auto size = static_cast<int64_t>(length(self));
  if (index < -size || index >= size) bad_input("cannot pop item {} from a list of {}", index, size);
  return self.list().remove(index < 0 ? index + size : index);
}

constexpr NamedBuiltin list_methods[] = {{"count", count_items}, {"index", index_of}};
constexpr NamedBuiltin mutating_list_methods[] = {
    {"append", append}, {"extend", extend}, {"insert", insert}, {"pop", pop_item}};

Value get(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind("key", "default");
  if (const Value* item = self.dict().find(key)) return *item;
  return arguments.positional.size() > 1 || fallback.is_defined() ? fallback : Value::none();
}

Value entries(const Value& self, const Arguments& arguments) {
  arguments.bind();
  return Value(pairs(self.dict()));
}

template <Value Dict::Entry::* Part>
Value column(const Value& self, const Arguments& arguments) {
  arguments.bind();
  Values result;
  for (const Dict::Entry& entry : self.dict().entries()) result.push_back(entry.*Part);
  return Value(std::move(result));
}

Value copy(const Value& self, const Arguments& arguments) {
  arguments.bind();
  auto& result = Sandbox::make<Dict>();
  result.update({{self}});
  return Value(result);
}

Value update(const Value& self, const Arguments& arguments) {
  self.dict().update(arguments);
  return Value::none();
}

Value pop_key(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind("key", "default");
  if (self.dict().find(key) == nullptr && !fallback.is_defined()) {
    bad_input("{} is not in the dict", represent(key).view());
  }
  Value item = get(self, arguments);
  self.dict().remove(key);
  return item;
}

constexpr NamedBuiltin dict_methods[] = {{"copy", copy},
                                         {"get", get},
                                         {"items", entries},
                                         {"keys", column<&Dict::Entry::first>},
                                         {"values", column<&Dict::Entry::second>}};
constexpr NamedBuiltin mutating_dict_methods[] = {{"pop", pop_key}, {"update", update}};

Value cycle(const Value& self, const Arguments& arguments) {
  if (arguments.positional.empty()) bad_input("loop.cycle needs something to cycle through");
  return arguments.positional[self.loop().index % arguments.positional.size()];
}

Value changed(const Value& self, const Arguments& arguments) {
  const Value now(arguments.positional, Kind::tuple);
  return Value::boolean(!equal(now, std::exchange(self.loop().last_changed, now)));
}

constexpr NamedBuiltin loop_methods[] = {{"changed", changed}, {"cycle", cycle}};

}  // namespace

Builtin find_method(const Value& object, std::string_view name) {
  if (object.is(Kind::string)) return find_builtin(string_methods, name);
  if (object.is(Kind::dict)) return find_builtin(dict_methods, name);
  if (object.is(Kind::loop)) return find_builtin(loop_methods, name);
  return object.has_items() ? find_builtin(list_methods, name) : nullptr;
}

Builtin find_mutating_method(const Value& object, std::string_view name) {
  if (object.is(Kind::dict)) return find_builtin(mutating_dict_methods, name);
  return object.is(Kind::list) ? find_builtin(mutating_list_methods, name) : nullptr;
}

}  // namespace engine::jinja
