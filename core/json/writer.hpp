#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace engine {

/// A JSON value that is only written, with keys in the order given:
///
///     Json::object().set("text", text).set("tokens", ids).set("results", Json::array().add(1.5))
///
/// Bytes that are not UTF-8 become U+FFFD; infinities and NaN become null.
class Json {
 public:
  Json() = default;  ///< null
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(float number);
  Json(double number);

  template <std::integral T>
  Json(T number) {
    if constexpr (std::same_as<T, bool>) {
      text_ = number ? "true" : "false";
    } else {
      text_ = std::to_string(number);
    }
  }

  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  template <typename T>
  Json(const std::vector<T>& values) : text_("[]") {
    for (const T& value : values) add(value);
  }

  static Json object();
  static Json array();
  /// Text that is JSON already.
  static Json verbatim(std::string text);

  /// Appends to an object.
  Json& set(std::string_view key, const Json& value);
  /// Appends to an array.
  Json& add(const Json& value);

  const std::string& text() const { return text_; }

 private:
  void append(char closer, std::string_view member);

  std::string text_ = "null";
};

}  // namespace engine
