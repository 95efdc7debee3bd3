// The filters for lists and dicts.

#include <algorithm>
#include <bit>
#include <optional>

#include "core/base/error.hpp"
#include "core/text/jinja/access.hpp"
#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/operators.hpp"
#include "core/text/jinja/printing.hpp"
#include "core/text/jinja/strings.hpp"

namespace engine::jinja {
namespace {

/// Follows a path such as "function.name" or "calls.0". With no path, the item itself.
Value follow(Value item, const Value& path, const Value& fallback = {}) {
  if (!path.is_given()) return item;
  Sandbox::spend_steps(8);
  for (const Value& part : path.is(Kind::string) ? split(path.text(), Value("."), -1) : Values{path}) {
    if (part.is(Kind::string)) Sandbox::spend_bytes(16 * part.view().size());
    const bool is_index = part.is(Kind::string) && part.is_true() &&
                          part.view().find_first_not_of("0123456789") == std::string_view::npos;
    item = get_item(item, is_index ? apply_filter("int", part, {}) : part);
    if (!item.is_defined() && fallback.is_given()) item = fallback;
  }
  return item;
}

Value key_of(const Value& item, const Value& path, const Value& case_sensitive) {
  const Value key = follow(item, path);
  return key.is(Kind::string) && !case_sensitive.is_true() ? Value(change_case(key.text(), Case::lower)) : key;
}

Value sorted(Values items, const Value& path, const Value& case_sensitive, const Value& descending) {
  // A tree is stable, and unlike std::sort it stays within bounds when a NaN makes the order inconsistent.
  const auto before = [&](const Value& left, const Value& right) {
    return descending.is_true() ? less(right, left) : less(left, right);
  };
  Sandbox::Loan loan;
  loan.grow(items.size() * 4 * sizeof(Value));
  Sandbox::spend_steps(items.size() * std::bit_width(items.size()));  // for the misses of the cache
  std::multimap<Value, Value, decltype(before)> order(before);
  for (const Value& item : items) order.emplace(key_of(item, path, case_sensitive), item);
  items.clear();
  for (const auto& entry : order) items.push_back(entry.second);
  return Value(std::move(items));
}

Value sort(const Value& subject, const Arguments& arguments) {
  const auto [descending, case_sensitive, path] = arguments.bind("reverse", "case_sensitive", "attribute");
  return sorted(iterate(subject), path, case_sensitive, descending);
}

Value dictsort(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, by, descending] = arguments.bind("case_sensitive", "by", "reverse");
  const std::string_view part = by.is_given() ? by.view() : "key";
  if (part != "key" && part != "value") bad_input("dictsort sorts by key or value, not '{}'", part);
  return sorted(pairs(subject.dict()), Value::integer(part == "key" ? 0 : 1), case_sensitive, descending);
}

template <Operator Better>
Value extreme(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
  Value best;
  std::optional<Value> best_key;
  for (const Value& item : iterate(subject)) {
    Value key = key_of(item, path, case_sensitive);
    if (best_key && !operate(Better, key, *best_key).is_true()) continue;
    best = item;
    best_key = std::move(key);
  }
  return best;
}

Value unique(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
  Dict seen;
  Values kept;
  for (const Value& item : iterate(subject)) {
    Sandbox::spend_steps(3);
    seen.set(key_of(item, path, case_sensitive), Value());
    if (seen.entries().size() > kept.size()) kept.push_back(item);
  }
  return Value(std::move(kept), Kind::generator);
}

Value count(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return Value::integer(static_cast<int64_t>(length(subject)));
}

Value list(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return Value(iterate(subject));
}

Value items(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  return Value(subject.is_defined() ? pairs(subject.dict()) : Values(), Kind::generator);
}

template <int64_t Index>
Value item_at(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  const bool is_indexed = subject.has_items() || subject.is(Kind::string);
  return get_item(is_indexed ? subject : Value(iterate(subject)), Value::integer(Index));
}

Value reverse(const Value& subject, const Arguments& arguments) {
  arguments.bind();
  if (subject.is(Kind::string)) return get_slice(subject, Value::none(), Value::none(), Value::integer(-1));
  Values all = iterate(subject);
  std::reverse(all.begin(), all.end());
  return Value(std::move(all), Kind::generator);
}

Value join_items(const Value& subject, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind("d", "attribute");
  Text text;
  bool is_first = true;
  for (const Value& item : iterate(subject)) {
    if (!std::exchange(is_first, false)) print(text, separator);
    print(text, follow(item, path));
  }
  return Value(std::move(text));
}

Value sum(const Value& subject, const Arguments& arguments) {
  const auto [path, start] = arguments.bind("attribute", "start");
  Value total = start.is_defined() ? start : Value::integer(0);
  for (const Value& item : iterate(subject)) total = operate(Operator::add, total, follow(item, path));
  return total;
}

Value attribute(const Value& subject, const Arguments& arguments) {
  const auto [name] = arguments.bind("name");
  const bool is_item = subject.is(Kind::dict) && find_method(subject, name.view()) == nullptr;
  return is_item ? Value::undefined(name) : get_attribute(subject, name);
}

Arguments without_first(size_t count, Arguments arguments) {
  Sandbox::spend_steps(arguments.positional.size() + 2 * arguments.keywords.size());
  arguments.positional.erase(arguments.positional.begin(),
                             arguments.positional.begin() + static_cast<ptrdiff_t>(count));
  return arguments;
}

Value map(const Value& subject, const Arguments& arguments) {
  Values all = subject.is_true() ? iterate(subject) : Values();
  // The filter can be this one again, so that these copies pile up.
  Sandbox::Loan loan;
  loan.grow((all.size() + arguments.positional.size() + 2 * arguments.keywords.size()) * sizeof(Value));
  if (arguments.positional.empty()) {
    const auto [path, fallback] = arguments.bind("attribute", "default");
    if (!path.is_given()) bad_input("map needs a filter or an attribute");
    for (Value& item : all) item = follow(item, path, fallback);
  } else {
    const Arguments rest = without_first(1, arguments);
    for (Value& item : all) item = apply_filter(arguments.positional[0].view(), item, rest);
  }
  return Value(std::move(all), Kind::generator);
}

enum class Keep { passing, failing };
enum class Judge { item, attribute };

template <Keep Kept, Judge Judged>
Value select(const Value& subject, const Arguments& arguments) {
  const Values& given = arguments.positional;
  constexpr size_t test = Judged == Judge::attribute ? 1 : 0;
  if (Judged == Judge::attribute && given.empty()) bad_input("the name of an attribute is missing");
  const Arguments rest = without_first(std::min(test + 1, given.size()), arguments);
  Values kept;
  for (const Value& item : subject.is_true() ? iterate(subject) : Values()) {
    Value verdict = Judged == Judge::attribute ? follow(item, given[0]) : item;
    if (test < given.size()) verdict = apply_test(given[test].view(), verdict, rest);
    if (verdict.is_true() == (Kept == Keep::passing)) kept.push_back(item);
  }
  return Value(std::move(kept), Kind::generator);
}

constexpr NamedBuiltin filters[] = {
    {"attr", attribute},
    {"count", count},
    {"dictsort", dictsort},
    {"first", item_at<0>},
    {"items", items},
    {"join", join_items},
    {"last", item_at<-1>},
    {"length", count},
    {"list", list},
    {"map", map},
    {"max", extreme<Operator::greater>},
    {"min", extreme<Operator::less>},
    {"reject", select<Keep::failing, Judge::item>},
    {"rejectattr", select<Keep::failing, Judge::attribute>},
    {"reverse", reverse},
    {"select", select<Keep::passing, Judge::item>},
    {"selectattr", select<Keep::passing, Judge::attribute>},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
};

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_builtin(filters, name); }

}  // namespace engine::jinja
