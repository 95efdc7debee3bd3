#pragma once

#include <engine/kit/ops.hpp>
#include <string_view>

#include "core/formats/model_files.hpp"
#include "core/models/layout.hpp"

namespace engine::models {

class Network;
struct Value;

/// Which layers `sliding_window` in config.json is for.
enum class WindowRule { ignored, every_layer, every_layer_if_enabled, by_type, by_type_if_enabled };

/// A family's graph, and what its files leave unsaid.
struct Architecture {
  std::string_view model_type;  ///< in config.json; the text part of a multimodal model adds "_text"
  std::string_view gguf_name;
  Value (*output)(Network& network);
  const Layout* layout;
  /// JSON objects, of the settings that each format may leave out.
  std::string_view json_defaults = "{}";
  std::string_view gguf_defaults = "{}";
  kit::Function activation = kit::Function::silu;
  WindowRule window_rule = WindowRule::ignored;
  bool gguf_interleaves_rope = false;  ///< the converter permutes the rows of Q and K
  uint32_t feed_forward_ratio = 0;     ///< to the width, if config.json may leave the size out
  bool encoder = false;
  bool experts = false;     ///< may have them
  bool recurrent = false;   ///< has gated delta layers, and turns only a part of each attention head
  bool local_rope = false;  ///< the sliding layers have a RoPE of their own
};

/// Throws bad_input, with the supported names, if there is none for these files.
const Architecture& find_architecture(const ModelFiles& files);

Value bert(Network& network);
Value gemma3(Network& network);
Value gemma4(Network& network);
Value gpt2(Network& network);
Value gpt_oss(Network& network);
Value llama(Network& network);
Value qwen3(Network& network);
Value qwen35(Network& network);

}  // namespace engine::models
