#pragma once

#include "core/models/language_model.hpp"

namespace engine {

/// Makes the model's floating-point matrices take an encoding of encodings::quantised_encodings, and logs the saving.
/// No weight is read until a backend pulls it. Throws bad_input if there is nothing to quantise.
void quantise_model(LanguageModel& model, std::string_view encoding);

}  // namespace engine
