#include "core/models/pooling.hpp"

#include "core/base/error.hpp"
#include "core/formats/json.hpp"
#include "core/formats/stored_file.hpp"

namespace engine::models {
namespace {

struct Mode {
  kit::Pooling pooling;
  int64_t gguf_number;
  std::string_view name;
  std::string_view flag;
};

constexpr Mode modes[] = {{kit::Pooling::mean, 1, "mean", "pooling_mode_mean_tokens"},
                          {kit::Pooling::first, 2, "cls", "pooling_mode_cls_token"},
                          {kit::Pooling::last, 3, "lasttoken", "pooling_mode_lasttoken"}};
constexpr int64_t gguf_ranking = 4;
constexpr size_t max_modules = 16;

/// A decoder's prompt comes in chunks, so only its last row is at hand.
kit::Pooling accept(const Mode* mode, const Metadata& where, bool encoder) {
  if (mode == nullptr || (!encoder && mode->pooling != kit::Pooling::last)) {
    where.refuse(format("asks for a pooling that is not supported. Supported for this architecture: {}.",
                        encoder ? "mean, cls, lasttoken" : "lasttoken"));
  }
  return mode->pooling;
}

const Mode* mode_of(const Metadata& config) {
  size_t asked = config["pooling_mode"] ? 1 : 0;
  for (size_t index = 0; index < config.size(); ++index) {
    if (config.key_at(index).starts_with("pooling_mode_") && config.at(index).boolean_or(false)) ++asked;
  }
  for (const Mode& mode : modes) {
    if (asked == 1 && (config[mode.flag].boolean_or(false) || config["pooling_mode"].string_or("") == mode.name))
      return &mode;
  }
  return nullptr;
}

}  // namespace

std::optional<kit::Pooling> read_pooling(const Settings& settings) {
  const bool encoder = settings.architecture().encoder;
  if (settings.is_gguf()) {
    const Metadata type = settings.gguf("pooling_type");
    if (type.integer_or(0) == 0 || (encoder && type.integer() == gguf_ranking)) return std::nullopt;
    for (const Mode& mode : modes) {
      if (mode.gguf_number == type.integer()) return accept(&mode, type, encoder);
    }
    return accept(nullptr, type, encoder);
  }
  const std::filesystem::path& folder = settings.files().path();
  std::optional<kit::Pooling> pooling;
  const Metadata modules = read_optional_json(folder / "modules.json");
  limit::require_at_most(modules, max_modules, "modules");
  for (const Metadata& module : modules.items()) {
    const std::string_view type = module["type"].string();
    if (type.ends_with(".Pooling")) {
      const std::string_view place = module["path"].string();
      if (!stays_in_folder(place)) module["path"].refuse("must be a folder of the model");
      const Metadata config = read_json(folder / place / "config.json");
      pooling = accept(mode_of(config), config, encoder);
    } else if (!type.ends_with(".Transformer") && !type.ends_with(".Normalize")) {
      module["type"].refuse(
          format("is '{}', which is not supported. Supported: Transformer, Pooling, Normalize.", type));
    }
  }
  return pooling;
}

}  // namespace engine::models
