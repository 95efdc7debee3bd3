#pragma once

#include <engine/kit/ops.hpp>
#include <span>
#include <string_view>

#include "core/formats/model_files.hpp"

namespace engine::models {

class Network;
struct Value;

/// Where a Hugging Face checkpoint keeps a module. A # stands for the layer's number.
struct ModuleName {
  std::string_view gguf;
  std::string_view hugging_face;
  bool transposed = false;  ///< its matrix is [inputs, outputs]
};

/// How the Hugging Face checkpoints of a family are laid out.
struct Layout {
  std::string_view prefix;  ///< a checkpoint saved without its head leaves it out
  std::span<const ModuleName> modules;
  std::span<const std::string_view> buffers;  ///< name endings of saved tensors that are not weights
  bool tied_by_default = false;
};

/// What `sliding_window` in config.json means.
enum class WindowRule { ignored, every_layer, if_enabled };

/// A family's graph, and what its files leave unsaid.
struct Architecture {
  std::string_view model_type;  ///< in config.json
  std::string_view gguf_name;
  Value (*logits)(Network& network);
  const Layout* layout;
  kit::Function activation = kit::Function::silu;
  WindowRule window_rule = WindowRule::ignored;
  bool gguf_interleaves_rope = false;  ///< the converter permutes the rows of Q and K
  uint32_t feed_forward_ratio = 0;     ///< to the width, if config.json may leave the size out
};

/// Throws bad_input, with the supported names, if there is none for these files.
const Architecture& find_architecture(const ModelFiles& files);

Value gpt2(Network& network);
Value llama(Network& network);
Value qwen3(Network& network);

}  // namespace engine::models
