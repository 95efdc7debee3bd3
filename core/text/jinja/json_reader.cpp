#include "core/text/jinja/json_reader.hpp"

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"

namespace engine::jinja {
namespace {

constexpr size_t max_json_depth = 128;

/// Builds values straight from the parser's events, because nlohmann's ordered objects are quadratic in their keys.
class ValueBuilder {
 public:
  explicit ValueBuilder(Origin origin) : origin_(origin) {}

  const Value& root() const { return root_; }

  bool null() { return add(Value::none()); }
  bool boolean(bool value) { return add(Value::boolean(value)); }
  bool number_integer(int64_t value) { return add(Value::integer(value)); }

  bool number_unsigned(uint64_t value) {
    if (std::in_range<int64_t>(value)) return number_integer(static_cast<int64_t>(value));
    return number_float(static_cast<double>(value), std::to_string(value));
  }

  bool number_float(double value, const std::string& spelling) {
    const bool is_integer = spelling.find_first_not_of("-0123456789") == std::string::npos;
    return add(is_integer ? Value::long_integer(value, spelling) : Value::real(value));
  }

  bool string(const std::string& value) { return add(Value(Text(value, origin_))); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool key(const std::string& name) {
    key_ = Value(Text(name, origin_));
    return true;
  }

  bool start_object(size_t /*size*/) { return open(Value(Sandbox::make<Dict>())); }
  bool start_array(size_t /*size*/) { return open(Value(Values())); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  static bool parse_error(size_t /*offset*/, const std::string& /*token*/, const std::exception& error) {
    // Leave out the library's bracketed code, and its echo of the input, which may be long or not text at all.
    std::string_view message = error.what();
    message.remove_prefix(message.find(' ') + 1);
    bad_input("invalid JSON: {}", message.substr(0, std::min<size_t>(message.find("; last read"), 200)));
  }

 private:
  bool add(const Value& value) {
    if (containers_.empty()) {
      root_ = value;
    } else if (const Value& parent = containers_.back(); parent.is(Kind::dict)) {
      parent.dict().set(key_, value);
    } else {
      parent.list().insert(parent.list().items().size(), value);
    }
    return true;
  }

  bool open(const Value& container) {
    if (containers_.size() == max_json_depth) bad_input("JSON is nested deeper than the limit of {}", max_json_depth);
    add(container);
    containers_.push_back(container);
    return true;
  }

  bool close() {
    containers_.pop_back();
    return true;
  }

  Origin origin_;
  Value root_;
  Value key_;
  Values containers_;
};

}  // namespace

Value read_json(std::string_view json, Origin origin) {
  if (json.starts_with("\xFF\xFE") || json.starts_with("\xFE\xFF")) bad_input("the JSON is UTF-16; save it as UTF-8");
  Sandbox::spend_bytes(512 + 16 * json.size());
  ValueBuilder builder(origin);
  nlohmann::json::sax_parse(json, &builder);  // skips a byte order mark
  return builder.root();
}

}  // namespace engine::jinja
