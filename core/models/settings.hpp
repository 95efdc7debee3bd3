#pragma once

#include <initializer_list>
#include <string_view>

#include "core/formats/model_files.hpp"
#include "core/models/architecture.hpp"

namespace engine::models {

/// The settings of a model's text part, with its family's defaults behind them.
class Settings {
 public:
  using Keys = std::initializer_list<std::string_view>;

  Settings(const ModelFiles& files, const Architecture& architecture);

  const ModelFiles& files() const { return files_; }
  const Architecture& architecture() const { return architecture_; }
  bool is_gguf() const { return files_.format() == ModelFormat::gguf; }

  /// The first of a setting's spellings that the files have. If they have none, it is absent under the usual one. GGUF
  /// keys are given without the architecture's name. A null in config.json takes no default.
  Metadata find(Keys gguf_keys, Keys json_keys) const;
  Metadata gguf(std::string_view key) const { return find({key}, {}); }
  Metadata json(std::string_view key) const { return find({}, {key}); }

 private:
  ModelFiles files_;
  const Architecture& architecture_;
  Metadata given_;
  Metadata defaults_;
};

/// Throws bad_input unless the value is a number in these bounds.
float real_in(const Metadata& value, double lowest, double highest);

}  // namespace engine::models
