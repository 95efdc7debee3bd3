#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/text/jinja/text.hpp"

namespace engine::jinja {

class Value;
class List;
class Dict;
struct Arguments;
struct Loop;

using Values = std::vector<Value>;
using Function = std::function<Value(const Arguments&)>;

enum class Kind {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  tuple,
  generator,  // what `map` and `select` give: a list that is true even when empty
  dict,
  name_space,
  loop,
  function,
};

/// A Python value. Copies are cheap, and share a list or a dict. The accessors throw on a value of another kind.
class Value {
 public:
  Value() = default;
  explicit Value(Text text);
  explicit Value(std::string_view text) : Value(Text(text)) {}
  explicit Value(Values items, Kind kind = Kind::list);
  explicit Value(Dict& dict, Kind kind = Kind::dict);
  explicit Value(Loop& loop);

  /// The name is for the message, should the value be used.
  static Value undefined(const Value& name);
  static Value none();
  static Value boolean(bool value);
  static Value integer(int64_t value);
  static Value real(double value);
  static Value function(Function body);

  /// An integer beyond 64 bits, which computes as a float but prints exactly.
  static Value long_integer(double value, std::string_view digits);

  /// A string marked as safe HTML. Adding a plain string to it escapes that one, and some templates depend on it.
  static Value safe(Text text);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_defined() const { return kind_ != Kind::undefined; }
  bool is_given() const { return is_defined() && kind_ != Kind::none; }
  bool is_integral() const { return kind_ == Kind::integer || kind_ == Kind::boolean; }
  bool is_number() const { return is_integral() || kind_ == Kind::real; }
  bool has_items() const { return kind_ == Kind::list || kind_ == Kind::tuple || kind_ == Kind::generator; }
  bool is_safe() const { return kind_ == Kind::string && integer_ != 0; }
  bool is_true() const;

  int64_t as_integer() const;
  int64_t integer_or(int64_t fallback) const { return is_given() ? as_integer() : fallback; }
  double as_real() const;
  std::string_view long_digits() const { return kind_ == Kind::real && text_ ? text_->view() : ""; }
  const Text& text() const;
  std::string_view view() const { return text().view(); }
  List& list() const;
  Dict& dict() const;
  Loop& loop() const;
  Value call(const Arguments& arguments) const;

  std::string_view type_name() const;
  void require_defined() const;
  [[noreturn]] void reject(std::string_view expected) const;

  /// Python's `is`.
  bool same_object(const Value& other) const;

 private:
  Kind kind_ = Kind::undefined;
  union {
    int64_t integer_ = 0;
    double real_;
    Object* object_;
  };
  std::shared_ptr<const Text> text_;
};

class List : public Object {
 public:
  const Values& items() const { return items_; }
  void assign(Values items);
  void insert(size_t index, Value item);
  Value remove(size_t index);

 private:
  Values items_;
};

/// Keeps its keys in the order of insertion, and finds one in logarithmic time.
class Dict : public Object {
 public:
  using Entry = std::pair<Value, Value>;

  const std::vector<Entry>& entries() const { return entries_; }
  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);
  void remove(const Value& key);

  /// Python's `dict.update`: a dict or pairs, and then keywords.
  void update(const Arguments& arguments);

 private:
  struct KeyOrder {
    bool operator()(const Value& left, const Value& right) const;
  };

  std::vector<Entry> entries_;
  std::map<Value, size_t, KeyOrder> positions_;
};

/// The `loop` variable.
struct Loop : Object {
  Values items;
  size_t index = 0;
  size_t depth = 0;
  Value last_changed;
  Value recurse;  // a function, in a recursive loop
};

struct Arguments {
  Values positional;
  std::vector<Dict::Entry> keywords;

  /// The values of the named parameters, undefined where none was passed. Any other argument is an error.
  template <typename... Names>
  std::array<Value, sizeof...(Names)> bind(Names... names) const {
    std::array<Value, sizeof...(Names)> values;
    bind_into(std::array<std::string_view, sizeof...(Names)>{names...}, values);
    return values;
  }

 private:
  void bind_into(std::span<const std::string_view> names, std::span<Value> values) const;
};

}  // namespace engine::jinja
