// How the Hugging Face checkpoints of each family keep the tensors that GGUF knows by its own names.
#pragma once

#include <span>
#include <string_view>

namespace engine::models {

enum class Storage {
  usual,
  transposed,  ///< its matrices are [inputs, outputs]
  unshifted,   ///< a norm that is an exception to Layout::norms_lack_one
  logarithm,   ///< the file has log(-x)
};

/// A # stands for the layer's number, and a * for that of an expert that has a tensor to itself. A module may have
/// several rows. A GGUF name that includes the part, such as ".scale", maps to a whole tensor name.
struct ModuleName {
  std::string_view gguf;
  std::string_view hugging_face;
  Storage storage = Storage::usual;
};

struct Layout {
  std::span<const std::string_view> prefixes;  ///< one of them, or none, starts each name
  std::span<const ModuleName> modules;
  std::span<const std::string_view> unused;  ///< pieces of the names of tensors that the text model does without
  const Layout* base = nullptr;              ///< for the modules that this one does not list
  bool norms_lack_one = false;               ///< a norm multiplies by 1 + its weight
};

extern const Layout bert_layout, gemma3_layout, gemma4_layout, gpt2_layout, gpt_oss_layout, llama_layout, qwen35_layout;

}  // namespace engine::models
