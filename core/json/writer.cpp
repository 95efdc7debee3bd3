#include "core/json/writer.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/base/format.hpp"
#include "core/base/utf8.hpp"

namespace engine {
namespace {

// Otherwise the quote, bracket or small member that follows a long text would have all of it copied again.
constexpr size_t spare_bytes = 256;

void make_room(std::string& text, size_t more) {
  if (text.size() + more + 3 > text.capacity()) text.reserve(text.size() + more + std::min(more, spare_bytes) + 3);
}

}  // namespace

Json::Json(std::string_view text) : text_("\"") {
  make_room(text_, text.size());
  const auto is_plain = [](char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; };
  while (!text.empty()) {
    if (const size_t run = std::ranges::find_if_not(text, is_plain) - text.begin(); run > 0) {
      text_ += text.substr(0, run);
      text.remove_prefix(run);
      continue;
    }
    const auto [code, size] = utf8::first(text);
    const std::string_view bytes = text.substr(0, size);
    text.remove_prefix(size);
    if (code < 0) {
      text_ += utf8::replacement;
    } else if (code == '"' || code == '\\') {
      text_ += '\\';
      text_ += bytes[0];
    } else if (code == '\n') {
      text_ += "\\n";
    } else if (utf8::is_control(code)) {  // JSON allows some of them, but terminals obey those too
      constexpr std::string_view digits = "0123456789abcdef";
      text_.append({'\\', 'u', '0', '0', digits[code / 16], digits[code % 16]});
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
  append('}', Json(key).text_ + ": ");
  make_room(text_, value.text_.size());
  text_.insert(text_.size() - 1, value.text_);
  return *this;
}

Json& Json::add(const Json& value) {
  append(']', value.text_);
  return *this;
}

void Json::append(char closer, std::string_view member) {
  if (text_.back() != closer) throw std::logic_error("appending to a JSON value of the wrong kind");
  make_room(text_, member.size());
  text_.pop_back();
  if (text_.size() > 1) text_ += ", ";
  text_.append(member).push_back(closer);
}

}  // namespace engine
