#pragma once

#include <cstdint>
#include <engine/kit/ops.hpp>
#include <vector>

#include "core/formats/model_files.hpp"
#include "core/models/architecture.hpp"

namespace engine::models {

/// A model's sizes and settings, whichever format they came from. All are within bounds.
struct Configuration {
  uint32_t vocabulary = 0;
  uint32_t context = 0;
  uint32_t layers = 0;
  uint32_t width = 0;
  uint32_t feed_forward = 0;
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  float epsilon = 0;
  kit::Function activation = kit::Function::identity;
  std::vector<uint32_t> windows;  ///< for each layer; 0 for no limit
};

/// Throws bad_input for a setting that is missing or out of bounds, or that the architecture would not honour.
Configuration read_configuration(const ModelFiles& files, const Architecture& architecture);

/// A GGUF setting, which is filed under the architecture's name.
Metadata gguf_setting(const ModelFiles& files, std::string_view key);

/// Throws bad_input unless the value is a number in these bounds.
float real_in(const Metadata& value, double lowest, double highest);

}  // namespace engine::models
