#include "core/models/settings.hpp"

#include "core/base/error.hpp"
#include "core/formats/json.hpp"

namespace engine::models {
namespace {

constexpr size_t max_settings = 1024;  // each layer looks through them several times

bool has_key(const Metadata& object, std::string_view key) {
  for (size_t index = 0; index < object.size(); ++index) {
    if (object.key_at(index) == key) return true;
  }
  return false;
}

}  // namespace

Settings::Settings(const ModelFiles& files, const Architecture& architecture)
    : files_(files),
      architecture_(architecture),
      given_(!is_gguf() && files.metadata()["text_config"] ? files.metadata()["text_config"] : files.metadata()),
      defaults_(parse_json(is_gguf() ? architecture.gguf_defaults : architecture.json_defaults, "the defaults")) {
  if (!is_gguf()) limit::require_at_most(given_, max_settings, "settings");
}

Metadata Settings::find(Keys gguf_keys, Keys json_keys) const {
  const Keys& keys = is_gguf() ? gguf_keys : json_keys;
  const auto in_files = [&](std::string_view key) {
    return is_gguf() ? given_[format("{}.{}", architecture_.gguf_name, key)] : given_[key];
  };
  for (const std::string_view key : keys) {
    if (Metadata value = in_files(key)) return value;
  }
  for (const std::string_view key : keys) {
    if (defaults_[key] && !has_key(given_, key)) return defaults_[key];
  }
  return keys.size() == 0 ? Metadata() : in_files(*keys.begin());
}

float real_in(const Metadata& value, double lowest, double highest) {
  const double real = value.real();
  const bool within = real >= lowest && real <= highest;  // false for NaN
  if (!within) value.refuse(format("is {}, but must be from {} to {}", real, lowest, highest));
  return static_cast<float>(real);
}

}  // namespace engine::models
