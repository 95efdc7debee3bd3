#include "core/setup/flags.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/base/error.hpp"

namespace engine {
namespace {

std::vector<std::string> split_at_commas(const std::vector<std::string>& values) {
  std::vector<std::string> parts;
  for (const std::string& value : values) {
    for (size_t start = 0; start <= value.size();) {
      const size_t end = std::min(value.find(',', start), value.size());
      parts.push_back(value.substr(start, end - start));
      start = end + 1;
    }
  }
  return parts;
}

}  // namespace

Flag& Flag::required() {
  description_.required = true;
  description_.default_value.clear();
  return *this;
}

Flag& Flag::value_name(std::string name) {
  description_.value_name = std::move(name);
  return *this;
}

Flag& Flag::range(double minimum, double maximum) {
  minimum_ = minimum;
  maximum_ = maximum;
  return *this;
}

Flag& Flag::choices(std::vector<std::string> allowed) {
  description_.value_name = join(allowed, "|");
  description_.choices = std::move(allowed);
  return *this;
}

Flag& Flag::comma_separated() {
  comma_separated_ = true;
  description_.value_name += ",..";
  return *this;
}

Flag& Flag::excludes(std::string name) {
  description_.excluded = std::move(name);
  return *this;
}

void Flag::assign(const std::vector<std::string>& values) const {
  const std::vector<std::string> parts = comma_separated_ ? split_at_commas(values) : values;
  const std::vector<std::string>& allowed = description_.choices;
  for (const std::string& part : parts) {
    if (comma_separated_ && part.empty()) bad_input("{} has an empty item in its list", long_name());
    if (!allowed.empty() && std::find(allowed.begin(), allowed.end(), part) == allowed.end()) {
      bad_input("{} takes one of {}, not '{}'", long_name(), join(allowed), part);
    }
  }
  store_(*this, parts);
}

std::string Flag::long_name() const { return description_.names.substr(description_.names.rfind(',') + 1); }

// from_chars, because it ignores the locale and reads neither 010 as octal nor -1 as a huge unsigned number.
template <typename T>
T Flag::parse_number(const std::string& text, T smallest, T largest) const {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  const auto real = static_cast<double>(value);
  if (error == std::errc::invalid_argument || stop != end || !std::isfinite(real)) {
    const char* kind = std::is_floating_point_v<T> ? "number"
                       : std::is_signed_v<T>       ? "whole number"
                                                   : "whole number that is not negative";
    bad_input("{} takes a {}, not '{}'", long_name(), kind, text);
  }
  if (error != std::errc() || value < smallest || value > largest) {
    bad_input("{} is out of range: {}", long_name(), text);
  }
  if (real < minimum_) bad_input("{} must be at least {}, not {}", long_name(), minimum_, text);
  if (real > maximum_) bad_input("{} must be at most {}, not {}", long_name(), maximum_, text);
  return value;
}

double Flag::parse_real(const std::string& text, double largest) const { return parse_number(text, -largest, largest); }

uint64_t Flag::parse_unsigned(const std::string& text, uint64_t largest) const {
  return parse_number<uint64_t>(text, 0, largest);
}

int64_t Flag::parse_signed(const std::string& text, int64_t smallest, int64_t largest) const {
  return parse_number(text, smallest, largest);
}

Flag& Flags::add(std::string names, bool& target, std::string help) {
  return append({std::move(names), std::move(help), Flag::Kind::toggle},
                [&target](const Flag&, const auto&) { target = true; });
}

std::string Flags::shown_number(double value) { return format("{}", value); }

Flag& Flags::append(Flag::Description description, Flag::Store store) {
  return flags_.emplace_back(std::move(description), std::move(store));
}

}  // namespace engine
