#include "core/json/writer.hpp"

#include <cmath>
#include <stdexcept>

#include "core/base/format.hpp"
#include "core/base/utf8.hpp"

namespace engine {

Json::Json(std::string_view text) : text_("\"") {
  while (!text.empty()) {
    const auto [code, size] = utf8::first(text);
    const std::string_view bytes = text.substr(0, size);
    text.remove_prefix(size);
    if (code < 0) {
      text_ += utf8::replacement;
    } else if (code == '"' || code == '\\') {
      text_.append("\\").append(bytes);
    } else if (code == '\n') {
      text_ += "\\n";
    } else if (utf8::is_control(code)) {  // JSON allows some of them, but terminals obey those too
      text_ += format("\\u{:04x}", code);
    } else {
      text_ += bytes;
    }
  }
  text_ += '"';
}

Json::Json(float number) : text_(std::isfinite(number) ? format("{}", number) : "null") {}

Json::Json(double number) : text_(std::isfinite(number) ? format("{}", number) : "null") {}

Json Json::object() { return verbatim("{}"); }

Json Json::array() { return verbatim("[]"); }

Json Json::verbatim(std::string text) {
  Json value;
  value.text_ = std::move(text);
  return value;
}

Json& Json::set(std::string_view key, const Json& value) {
  append('}', Json(key).text_ + ": " + value.text_);
  return *this;
}

Json& Json::add(const Json& value) {
  append(']', value.text_);
  return *this;
}

void Json::append(char closer, std::string_view member) {
  if (text_.back() != closer) throw std::logic_error("appending to a JSON value of the wrong kind");
  text_.pop_back();
  if (text_.size() > 1) text_ += ", ";
  text_.append(member).push_back(closer);
}

}  // namespace engine
