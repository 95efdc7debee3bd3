#pragma once

#include "core/formats/model_files.hpp"

namespace engine::fuzz {

/// Builds the graph, checks it as a plugin would, and reads the first and last row of each constant.
void use_model(const ModelFiles& files);

/// Loads the tokenizer, and encodes and decodes texts that include its own tokens.
void use_tokenizer(const ModelFiles& files);

}  // namespace engine::fuzz
