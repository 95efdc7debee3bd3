#pragma once

#include <string_view>

#include "core/text/jinja/value.hpp"

namespace engine::jinja {

/// Objects keep the order of their keys. Every string, keys too, gets the given origin.
Value read_json(std::string_view json, Origin origin = Origin::markup);

}  // namespace engine::jinja
