#include "core/text/jinja/printing.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "core/text/jinja/characters.hpp"
#include "core/text/jinja/operators.hpp"

namespace engine::jinja {
namespace {

std::string number_text(const Value& number) {
  if (number.is_integral()) return std::to_string(number.as_integer());
  if (!number.long_digits().empty()) return std::string(number.long_digits());
  if (std::isnan(number.as_real())) return "nan";
  Sandbox::spend_steps(4);
  const std::string text = format("{}", number.as_real());
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

/// `escape` gives the spelling of a character, or nothing for one that stands for itself.
template <typename Escape>
void append_quoted(Text& output, const Text& text, std::string_view quote, Escape escape) {
  output.append(quote);
  size_t copied = 0;
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, size] = character_at(text.view(), offset);
    if (const std::string spelling = escape(static_cast<uint32_t>(code)); !spelling.empty()) {
      Sandbox::spend_steps(2);
      output.append(text, copied, offset);
      output.append(spelling, text.origin_at(offset));
      copied = offset + size;
    }
    offset += size;
  }
  output.append(text, copied, text.size());
  output.append(quote);
}

std::string short_escape(uint32_t code, char quote) {
  if (code == '\\' || code == static_cast<uint32_t>(quote)) return {'\\', static_cast<char>(code)};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  return code == '\t' ? "\\t" : "";
}

void append_python_string(Text& output, const Text& text) {
  const auto has = [&](char quote) { return text.view().find(quote) != std::string_view::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  append_quoted(output, text, quote, [&](uint32_t code) {
    std::string spelling = short_escape(code, quote[0]);
    if (!spelling.empty() || is_printable(code)) return spelling;
    if (code < 0x100) return format("\\x{:02x}", code);
    return code < 0x10000 ? format("\\u{:04x}", code) : format("\\U{:08x}", code);
  });
}

void append_representation(Text& output, const Value& value) {
  const Sandbox::Level level;
  if (value.is(Kind::string)) return append_python_string(output, value.text());
  if (value.is(Kind::none)) return output.append("None");
  if (value.is(Kind::boolean)) return output.append(value.is_true() ? "True" : "False");
  if (value.is_number()) return output.append(number_text(value));
  if (!value.is_defined()) return output.append("Undefined");

  std::string_view separator;
  if (value.has_items()) {
    const bool is_tuple = value.is(Kind::tuple);
    output.append(is_tuple ? "(" : "[");
    for (const Value& item : value.list().items()) {
      output.append(std::exchange(separator, ", "));
      append_representation(output, item);
    }
    if (is_tuple && value.list().items().size() == 1) output.append(",");
    output.append(is_tuple ? ")" : "]");
  } else if (value.is(Kind::dict) || value.is(Kind::name_space)) {
    output.append(value.is(Kind::dict) ? "{" : "<Namespace {");
    for (const auto& [key, item] : value.dict().entries()) {
      output.append(std::exchange(separator, ", "));
      append_representation(output, key);
      output.append(": ");
      append_representation(output, item);
    }
    output.append(value.is(Kind::dict) ? "}" : "}>");
  } else {
    output.append(format("<{}>", value.type_name()));
  }
}

class JsonWriter {
 public:
  JsonWriter(Text& output, const JsonStyle& style) : output_(output), style_(style) {}

  void write(const Value& value) {
    const Sandbox::Level level;
    if (value.is(Kind::string)) return write_string(value.text());
    if (value.is(Kind::dict)) return write_object(value.dict().entries());
    if (!value.has_items()) return output_.append(scalar(value));
    write_each("[]", value.list().items(), [&](const Value& item) { write(item); });
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.is_true() ? "true" : "false";
    if (!value.is_number()) value.reject("something that JSON can hold");
    if (std::isnan(value.as_real())) return "NaN";
    if (std::isinf(value.as_real())) return value.as_real() < 0 ? "-Infinity" : "Infinity";
    return number_text(value);
  }

  void write_string(const Text& text) {
    append_quoted(output_, text, "\"", [&](uint32_t code) -> std::string {
      if (code == '\b') return "\\b";
      if (code == '\f') return "\\f";
      std::string spelling = short_escape(code, '"');
      if (!spelling.empty() || (code >= ' ' && (code < 0x7F || !style_.ascii_only))) return spelling;
      if (code < 0x10000) return format("\\u{:04x}", code);
      return format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
    });
  }

  void write_object(std::vector<Dict::Entry> entries) {
    Sandbox::Loan loan;
    loan.grow(entries.size() * sizeof(Dict::Entry));
    if (style_.sort_keys) {
      std::sort(entries.begin(), entries.end(),
                [](const Dict::Entry& left, const Dict::Entry& right) { return less(left.first, right.first); });
    }
    write_each("{}", entries, [&](const Dict::Entry& entry) {
      write_string(entry.first.is(Kind::string) ? entry.first.text() : Text(scalar(entry.first)));
      output_.append(style_.key_separator);
      write(entry.second);
    });
  }

  template <typename Item, typename Write>
  void write_each(std::string_view brackets, const std::vector<Item>& items, Write write_item) {
    if (items.empty()) return output_.append(brackets);
    output_.append(brackets.substr(0, 1));
    ++depth_;
    for (const Item& item : items) {
      if (&item != items.data()) output_.append(style_.item_separator);
      start_line();
      write_item(item);
    }
    --depth_;
    start_line();
    output_.append(brackets.substr(1));
  }

  void start_line() {
    if (!style_.indent) return;
    output_.append("\n");
    for (size_t level = 0; level < depth_; ++level) output_.append(*style_.indent);
  }

  Text& output_;
  const JsonStyle& style_;
  size_t depth_ = 0;
};

}  // namespace

void print(Text& output, const Value& value) {
  if (value.is(Kind::string)) {
    output.append(value.text());
  } else if (value.is_defined()) {
    append_representation(output, value);
  }
}

Text to_text(const Value& value) {
  Text text;
  print(text, value);
  return text;
}

Text represent(const Value& value) {
  Text text;
  append_representation(text, value);
  return text;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text text;
  JsonWriter(text, style).write(value);
  return text;
}

}  // namespace engine::jinja
