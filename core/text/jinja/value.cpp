#include "core/text/jinja/value.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/base/error.hpp"

namespace engine::jinja {
namespace {

struct FunctionObject : Object {
  Function body;
};

/// Charges for the box too, or a long list of empty strings would be nearly free.
struct BoxedText {
  Text text;
  Sandbox::Loan loan;
};

std::shared_ptr<const Text> box(Text text) {
  Sandbox::spend_steps(2);
  auto boxed = std::make_shared<BoxedText>();
  boxed->text = std::move(text);
  boxed->loan.grow(sizeof(BoxedText) + sizeof(Value) + 32);
  return {boxed, &boxed->text};
}

// In a large tree each level is a miss of the cache.
void charge_for_search(size_t keys) {
  if (keys > 64) Sandbox::spend_steps(std::bit_width(keys));
}

}  // namespace

Value::Value(Text text) : kind_(Kind::string), text_(box(std::move(text))) {}
Value::Value(Dict& dict, Kind kind) : kind_(kind), object_(&dict) {}
Value::Value(Loop& loop) : kind_(Kind::loop), object_(&loop) {}

Value::Value(Values items, Kind kind) : kind_(kind), object_(&Sandbox::make<List>()) {
  list().assign(std::move(items));
}

Value Value::undefined(const Value& name) {
  Value value;
  value.text_ = name.text_;
  return value;
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::none;
  return value;
}

Value Value::boolean(bool value) {
  Value result = integer(value ? 1 : 0);
  result.kind_ = Kind::boolean;
  return result;
}

Value Value::integer(int64_t value) {
  Value result;
  result.kind_ = Kind::integer;
  result.integer_ = value;
  return result;
}

Value Value::real(double value) {
  Value result;
  result.kind_ = Kind::real;
  result.real_ = value;
  return result;
}

Value Value::function(Function body) {
  auto& object = Sandbox::make<FunctionObject>();
  object.body = std::move(body);
  Value result;
  result.kind_ = Kind::function;
  result.object_ = &object;
  return result;
}

Value Value::long_integer(double value, std::string_view digits) {
  Value result = real(value);
  result.text_ = box(Text(digits));
  return result;
}

Value Value::safe(Text text) {
  Value result(std::move(text));
  result.integer_ = 1;
  return result;
}

bool Value::is_true() const {
  if (is_number()) return as_real() != 0;
  if (is(Kind::string)) return !text_->empty();
  if (is(Kind::list) || is(Kind::tuple)) return !list().items().empty();
  if (is(Kind::dict)) return !dict().entries().empty();
  return is_given();
}

int64_t Value::as_integer() const {
  if (!is_integral()) reject("an integer");
  return integer_;
}

double Value::as_real() const {
  if (!is_number()) reject("a number");
  return is(Kind::real) ? real_ : static_cast<double>(integer_);
}

const Text& Value::text() const {
  if (!is(Kind::string)) reject("a string");
  return *text_;
}

List& Value::list() const {
  if (!has_items()) reject("a list");
  return static_cast<List&>(*object_);
}

Dict& Value::dict() const {
  if (!is(Kind::dict) && !is(Kind::name_space)) reject("a dict");
  return static_cast<Dict&>(*object_);
}

Loop& Value::loop() const {
  if (!is(Kind::loop)) reject("a loop");
  return static_cast<Loop&>(*object_);
}

Value Value::call(const Arguments& arguments) const {
  if (is(Kind::loop) && loop().recurse.is_defined()) return loop().recurse.call(arguments);
  if (!is(Kind::function)) reject("something to call");
  return static_cast<FunctionObject&>(*object_).body(arguments);
}

std::string_view Value::type_name() const {
  static constexpr std::array names = {"Undefined", "NoneType",  "bool", "int",       "float", "str",     "list",
                                       "tuple",     "generator", "dict", "Namespace", "loop",  "function"};
  return names.at(static_cast<size_t>(kind_));
}

void Value::require_defined() const {
  if (is_defined()) return;
  if (text_) bad_input("'{}' is undefined", text_->view());
  bad_input("a value is undefined or an argument is missing");
}

void Value::reject(std::string_view expected) const {
  require_defined();
  bad_input("expected {}, found '{}'", expected, type_name());
}

bool Value::same_object(const Value& other) const {
  if (kind_ != other.kind_) return false;
  if (!is_given()) return true;
  if (is_integral()) return integer_ == other.integer_;
  if (is(Kind::real)) return real_ == other.real_;
  return is(Kind::string) ? text_ == other.text_ : object_ == other.object_;
}

void List::assign(Values items) {
  Sandbox::spend_bytes(items.size() * sizeof(Value));
  Sandbox::keep_memory(items.capacity() * sizeof(Value));
  items_ = std::move(items);
}

void List::insert(size_t index, Value item) {
  Sandbox::spend_bytes((1 + items_.size() - index) * sizeof(Value));
  Sandbox::keep_memory(2 * sizeof(Value));  // a vector grows by doubling
  items_.insert(items_.begin() + static_cast<ptrdiff_t>(index), std::move(item));
}

Value List::remove(size_t index) {
  Sandbox::spend_bytes((items_.size() - index) * sizeof(Value));
  Value item = items_.at(index);
  items_.erase(items_.begin() + static_cast<ptrdiff_t>(index));
  return item;
}

bool Dict::KeyOrder::operator()(const Value& left, const Value& right) const {
  if (left.is_integral() && right.is_integral()) return left.as_integer() < right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() < right.as_real();
  if (left.kind() != right.kind()) return left.kind() < right.kind();
  if (!left.is(Kind::string)) return false;
  Sandbox::spend_bytes(8 + std::min(left.view().size(), right.view().size()));
  return left.view() < right.view();
}

const Value* Dict::find(const Value& key) const {
  if (key.is(Kind::real) && std::isnan(key.as_real())) return nullptr;
  charge_for_search(entries_.size());
  const auto found = positions_.find(key);
  return found == positions_.end() ? nullptr : &entries_[found->second].second;
}

void Dict::set(const Value& key, Value value) {
  const bool is_ordered = key.is(Kind::real) ? !std::isnan(key.as_real()) : key.kind() <= Kind::string;
  if (!is_ordered) key.reject("a string, a number or none as a key");
  charge_for_search(entries_.size());
  const auto [position, is_new] = positions_.emplace(key, entries_.size());
  if (is_new) {
    entries_.emplace_back(key, std::move(value));
    Sandbox::keep_memory(3 * sizeof(Entry));  // the entry, room to grow, and the node of the index
  } else {
    entries_[position->second].second = std::move(value);
  }
}

void Dict::remove(const Value& key) {
  if (find(key) == nullptr) return;
  Sandbox::spend_steps(entries_.size() * (entries_.size() > 1000 ? 8 : 1));
  const size_t removed = positions_.extract(key).mapped();
  entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(removed));
  for (auto& [name, position] : positions_) position -= position > removed ? 1 : 0;
}

void Dict::update(const Arguments& arguments) {
  if (arguments.positional.size() > 1) bad_input("expected at most one dict or list of pairs");
  for (const Value& source : arguments.positional) {
    if (source.has_items()) {
      for (const Value& pair : source.list().items()) {
        const Values& parts = pair.list().items();
        if (parts.size() != 2) bad_input("expected a key and a value, found {} items", parts.size());
        Sandbox::spend_steps(4);
        set(parts[0], parts[1]);
      }
    } else {
      Sandbox::spend_steps(4 * source.dict().entries().size());
      for (const auto& [key, value] : source.dict().entries()) set(key, value);
    }
  }
  for (const auto& [key, value] : arguments.keywords) set(key, value);
}

void Arguments::bind_into(std::span<const std::string_view> names, std::span<Value> values) const {
  if (positional.size() > names.size()) {
    bad_input("expected at most {} arguments, found {}", names.size(), positional.size());
  }
  std::copy(positional.begin(), positional.end(), values.begin());
  for (const auto& [name, value] : keywords) {
    Sandbox::spend_steps(1);  // `map` and `select` bind the same arguments for each item
    const auto index = static_cast<size_t>(std::find(names.begin(), names.end(), name.view()) - names.begin());
    if (index == names.size() || index < positional.size()) bad_input("unexpected argument '{}'", name.view());
    values[index] = value;
  }
}

}  // namespace engine::jinja
