#pragma once

#include <array>
#include <engine/kit/encodings.hpp>

namespace engine::encodings {

constexpr std::array<std::string_view, 3> quantised_encodings = {"q8_0", "q6_k", "q4_k"};

/// Rounds `count` weights, a whole number of blocks, to one of quantised_encodings. Throws kit::Error if a weight is
/// not finite or is too large for the encoding.
void quantise(const kit::Encoding& from, const std::byte* stored, size_t count, const kit::Encoding& to,
              std::byte* out);

}  // namespace engine::encodings
