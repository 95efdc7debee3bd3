#include "core/json/value.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "core/base/error.hpp"

namespace engine {
namespace {

constexpr size_t max_depth = 64;
constexpr size_t max_members = 100'000;  // their keys must be sorted

// With the fewest and shortest escapes, so that a string is never longer than it was in the document.
void write_string(std::string_view text, std::string& output) {
  constexpr std::string_view named = "\"\\\b\f\n\r\t";
  output += '"';
  for (const char byte : text) {
    if (static_cast<uint8_t>(byte) >= ' ' && byte != '"' && byte != '\\') {
      output += byte;
    } else if (const size_t name = named.find(byte); name < named.size()) {
      output.append({'\\', "\"\\bfnrt"[name]});
    } else {
      output += format("\\u{:04x}", static_cast<int>(byte));
    }
  }
  output += '"';
}

}  // namespace

struct JsonValue::Node {
  Kind kind = Kind::null;
  uint32_t place = 0;  // among its parent's children, as they were written
  const Node* parent = nullptr;
  std::string key;   // for the root, the document's name
  std::string text;  // a string, or the spelling of another scalar
  std::vector<const Node*> children;
  std::vector<const Node*> by_key;
  double number = 0;

  size_t count() const {
    size_t total = 1;
    for (const Node* child : children) total += child->count();
    return total;
  }

  // Into one text, since nesting Json values would copy the innermost once for each level.
  void write(std::string& output) const {
    if (kind == Kind::string) return write_string(text, output);
    if (kind != Kind::array && kind != Kind::object) {
      output += text;
      return;
    }
    output += kind == Kind::array ? '[' : '{';
    for (const Node* child : children) {
      if (child != children.front()) output += ", ";
      if (kind == Kind::object) {
        write_string(child->key, output);
        output += ": ";
      }
      child->write(output);
    }
    output += kind == Kind::array ? ']' : '}';
  }
};

/// Builds nodes straight from the parser's events, because nlohmann's ordered objects are quadratic in their keys.
class JsonValue::Builder {
 public:
  explicit Builder(std::string_view name) : name_(name), key_(name) {}

  std::shared_ptr<const Node> root() const { return {nodes_, &nodes_->front()}; }

  bool null() { return add(Kind::null, "null"); }
  bool boolean(bool value) { return add(Kind::boolean, value ? "true" : "false"); }
  bool number_integer(int64_t value) { return add(Kind::number, std::to_string(value), static_cast<double>(value)); }
  bool number_unsigned(uint64_t value) { return add(Kind::number, std::to_string(value), static_cast<double>(value)); }

  bool number_float(double value, std::string spelling) {
    // The parser has put the C locale's decimal point there.
    if (const size_t end = spelling.find_first_not_of("-0123456789"); end < spelling.size()) {
      if (spelling[end] != 'e' && spelling[end] != 'E') spelling[end] = '.';
    }
    return add(Kind::number, std::move(spelling), value);
  }

  bool string(std::string& value) { return add(Kind::string, std::move(value)); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }
  bool start_object(size_t /*size*/) { return open(Kind::object); }
  bool start_array(size_t /*size*/) { return open(Kind::array); }

  bool key(std::string& name) {
    if (containers_.back()->children.size() == max_members) {
      bad_input("{} has an object with more than the limit of {} members", name_, max_members);
    }
    key_ = std::move(name);
    return true;
  }

  bool end_array() {
    containers_.pop_back();
    return true;
  }

  bool end_object() {
    Node& object = *containers_.back();
    std::vector<const Node*>& sorted = object.by_key;
    sorted = object.children;
    std::ranges::sort(sorted, [](const Node* left, const Node* right) {
      return std::tie(left->key, right->place) < std::tie(right->key, left->place);  // of equal keys, the later first
    });
    sorted.erase(std::ranges::unique(sorted, {}, &Node::key).begin(), sorted.end());
    if (sorted.size() < object.children.size()) {
      std::erase_if(object.children, [&](const Node* member) {
        return *std::ranges::lower_bound(sorted, member->key, {}, &Node::key) != member;
      });
    }
    return end_array();
  }

  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const std::exception& error) const {
    // Leave out the library's bracketed code, and its echo of the input, which may be long or not text at all.
    std::string_view message = error.what();
    message.remove_prefix(message.find(' ') + 1);
    bad_input("{} is not JSON: {}", name_, message.substr(0, std::min<size_t>(message.find("; last read"), 200)));
  }

 private:
  bool add(Kind kind, std::string text, double number = 0) {
    if (nodes_->size() == max_values) bad_input("{} has more than the limit of {} JSON values", name_, max_values);
    Node* parent = containers_.empty() ? nullptr : containers_.back();
    const auto place = static_cast<uint32_t>(parent != nullptr ? parent->children.size() : 0);
    const Node& node =
        nodes_->emplace_back(Node{kind, place, parent, std::exchange(key_, {}), std::move(text), {}, {}, number});
    if (parent != nullptr) parent->children.push_back(&node);
    return true;
  }

  bool open(Kind kind) {
    if (containers_.size() == max_depth) bad_input("{} is nested deeper than the limit of {}", name_, max_depth);
    add(kind, {});
    containers_.push_back(&nodes_->back());
    return true;
  }

  std::string_view name_;
  std::string key_;
  std::shared_ptr<std::deque<Node>> nodes_ = std::make_shared<std::deque<Node>>();
  std::vector<Node*> containers_;
};

JsonValue JsonValue::parse(std::string_view text, std::string_view name) {
  // The parser would take it for the end, and overlook what follows.
  if (text.find('\0') != std::string_view::npos) bad_input("{} is not JSON: it has a zero byte", name);
  Builder builder(name);
  nlohmann::json::sax_parse(text, &builder);
  JsonValue value;
  value.node_ = builder.root();
  return value;
}

JsonValue JsonValue::try_parse(std::string_view text) {
  try {
    return parse(text, "the text");
  } catch (const Error&) {
    return {};
  }
}

JsonValue::Kind JsonValue::kind() const { return node_ && missing_.empty() ? node_->kind : Kind::absent; }

JsonValue JsonValue::child(const Node* node) const {
  JsonValue value;
  value.node_ = {node_, node};
  return value;
}

const JsonValue::Node& JsonValue::require(Kind kind, std::string_view name) const {
  if (is(Kind::absent)) reject("is required");
  if (!is(kind)) reject(format("must be {}", name));
  return *node_;
}

JsonValue JsonValue::operator[](std::string_view key) const {
  if (*this) {
    const auto& members = require(Kind::object, "an object").by_key;
    const auto found = std::ranges::lower_bound(members, key, std::less<>(), &Node::key);
    if (found != members.end() && (*found)->key == key) return child(*found);
  }
  JsonValue absent = *this;
  absent.missing_.append(".").append(key);
  return absent;
}

std::vector<JsonValue> JsonValue::members() const {
  std::vector<JsonValue> values;
  if (!*this) return values;
  for (const Node* node : require(Kind::object, "an object").children) values.push_back(child(node));
  return values;
}

std::vector<JsonValue> JsonValue::items() const {
  std::vector<JsonValue> values;
  if (!*this) return values;
  for (const Node* node : require(Kind::array, "an array").children) values.push_back(child(node));
  return values;
}

const std::string& JsonValue::key() const { return node_->key; }

const std::string& JsonValue::string() const { return require(Kind::string, "a string").text; }

bool JsonValue::boolean() const { return require(Kind::boolean, "true or false").text == "true"; }

double JsonValue::number() const { return require(Kind::number, "a number").number; }

int64_t JsonValue::integer(int64_t lowest, int64_t highest) const {
  const std::string& text = require(Kind::number, "an integer").text;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  bool exact = error == std::errc() && end == text.data() + text.size();
  if (const double real = number(); !exact && real == std::floor(real) && std::abs(real) < 0x1p53) {
    value = static_cast<int64_t>(real);
    exact = true;
  }
  if (!exact || value < lowest || value > highest) reject(format("must be an integer from {} to {}", lowest, highest));
  return value;
}

Json JsonValue::json() const {
  if (!*this) return {};
  std::string text;
  node_->write(text);
  return Json::verbatim(std::move(text));
}

size_t JsonValue::count() const { return is(Kind::absent) ? 0 : node_->count(); }

std::string JsonValue::path() const {
  std::string text = missing_;
  for (const Node* node = node_.get(); node != nullptr && node->parent != nullptr; node = node->parent) {
    text.insert(0, node->parent->kind == Kind::object ? "." + node->key.substr(0, 100) : format("[{}]", node->place));
  }
  if (text.empty()) return node_ ? node_->key : "the value";
  return text.starts_with('.') ? text.substr(1) : text;
}

void JsonValue::reject(std::string_view complaint) const { bad_input("{} {}", path(), complaint); }

}  // namespace engine
