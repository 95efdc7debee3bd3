#pragma once

#include "core/formats/metadata.hpp"
#include "core/text/tokens/tokenizer_parts.hpp"

namespace engine {

// The stages of a tokenizer.json around its model. Each throws bad_input for a step that is not supported.

void read_normalizer(const Metadata& stage, TokenizerParts& parts);

/// Returns how the vocabulary is spelled, which follows from whether the text is turned into bytes.
Spelling read_pre_tokenizer(const Metadata& stage, TokenizerParts& parts);

/// Returns whether the stage says which tokens surround a text. The vocabulary must have been read.
bool read_post_processor(const Metadata& stage, TokenizerParts& parts);

/// Decoding follows from the spelling, so this only makes sure that the file asks for nothing else.
void check_decoder(const Metadata& stage);

}  // namespace engine
