#pragma once

#include <engine/kit/encodings.hpp>

namespace engine::encodings {

using Pack = void (*)(const kit::IntegerBlock& block, std::byte* out);

/// The inverse of `unpack`, for the encodings that the core writes. Throws for any other.
Pack packer_of(const kit::Encoding& encoding);

}  // namespace engine::encodings
