#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <list>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace engine {

/// One flag or positional argument. The setters chain: `flags.add(...).value_name("N").range(1, 64)`.
class Flag {
 public:
  enum class Kind { toggle, single, list };
  using Store = std::function<void(const Flag&, const std::vector<std::string>&)>;

  struct Description {
    std::string names;
    std::string help;
    Kind kind = Kind::single;
    std::string value_name;
    std::string default_value;
    bool required = false;
    std::vector<std::string> choices;
    std::string excluded;
  };

  Flag(Description description, Store store) : description_(std::move(description)), store_(std::move(store)) {}

  Flag& required();
  Flag& value_name(std::string name);
  /// Both ends are allowed. It applies to each element of a list.
  Flag& range(double minimum, double maximum = std::numeric_limits<double>::infinity());
  Flag& choices(std::vector<std::string> allowed);
  /// A list is also given as `1,2,3`, and not only by repeating the flag.
  Flag& comma_separated();
  /// Names a flag, added earlier, that cannot be given together with this one.
  Flag& excludes(std::string name);

  const Description& description() const { return description_; }

  /// Checks the values that the user gave and writes them to the flag's variable.
  void assign(const std::vector<std::string>& values) const;

  template <typename T>
  T parse(const std::string& text) const {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(parse_real(text, Limits::max()));
    } else if constexpr (std::is_unsigned_v<T>) {
      return static_cast<T>(parse_unsigned(text, Limits::max()));
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(parse_signed(text, Limits::min(), Limits::max()));
    } else {
      return T(text);
    }
  }

 private:
  double parse_real(const std::string& text, double largest) const;
  uint64_t parse_unsigned(const std::string& text, uint64_t largest) const;
  int64_t parse_signed(const std::string& text, int64_t smallest, int64_t largest) const;
  template <typename T>
  T parse_number(const std::string& text, T smallest, T largest) const;
  std::string long_name() const;

  Description description_;
  Store store_;
  double minimum_ = -std::numeric_limits<double>::infinity();
  double maximum_ = std::numeric_limits<double>::infinity();
  bool comma_separated_ = false;
};

/// Binds flags to variables, which keep their values unless the flag is given. `names` is "-n,--tokens" for a flag
/// and "MODEL" for a positional argument. T is a number, a string or a path.
class Flags {
 public:
  Flag& add(std::string names, bool& target, std::string help);

  template <typename T>
  Flag& add(std::string names, T& target, std::string help) {
    return append({std::move(names), std::move(help), Flag::Kind::single, value_name<T>(), shown(target)},
                  [&target](const Flag& flag, const auto& values) { target = flag.parse<T>(values.back()); });
  }

  template <typename T>
  Flag& add(std::string names, std::optional<T>& target, std::string help) {
    return append({std::move(names), std::move(help), Flag::Kind::single, value_name<T>()},
                  [&target](const Flag& flag, const auto& values) { target = flag.parse<T>(values.back()); });
  }

  /// The given values replace those that the list starts with.
  template <typename T>
  Flag& add(std::string names, std::vector<T>& target, std::string help) {
    std::string defaults;
    for (const T& value : target) defaults += (defaults.empty() ? "" : ",") + shown(value);
    return append({std::move(names), std::move(help), Flag::Kind::list, value_name<T>(), std::move(defaults)},
                  [&target](const Flag& flag, const auto& values) {
                    target.clear();
                    for (const std::string& value : values) target.push_back(flag.parse<T>(value));
                  });
  }

  const std::list<Flag>& all() const { return flags_; }

 private:
  template <typename T>
  static const char* value_name() {
    return std::is_integral_v<T> ? "N" : std::is_floating_point_v<T> ? "X" : "TEXT";
  }

  template <typename T>
  static std::string shown(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      return shown_number(static_cast<double>(value));
    } else {
      return std::string(value);
    }
  }

  static std::string shown_number(double value);
  Flag& append(Flag::Description description, Flag::Store store);

  std::list<Flag> flags_;
};

}  // namespace engine
