#pragma once

#include <engine/kit/encodings.hpp>
#include <vector>

namespace engine::encodings {

/// The encodings that hold every value of this one exactly, smallest first. The last is f32; f32 itself has none.
std::vector<const kit::Encoding*> wider_than(const kit::Encoding& encoding);

/// Rewrites `count` weights, a whole number of blocks. `to` is reached from `from` by steps of wider_than.
void widen(const kit::Encoding& from, const std::byte* stored, size_t count, const kit::Encoding& to, std::byte* out);

}  // namespace engine::encodings
