// Ops by name, as they cross the ABI.
#pragma once

#include <engine/plugin.h>

#include <engine/kit/model.hpp>
#include <engine/kit/span.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace engine::kit {

/// As name_of, but static, or for an unknown op as long-lived as `op`.
const char* abi_name_of(const Op& op);

/// The attributes that are not at their defaults. Their strings are static.
std::vector<EngineAttribute> attributes_of(const Op& op);

/// Gives op::Unknown for an op, attribute or attribute value that this kit does not know.
Op make_op(std::string_view name, Span<const EngineAttribute> attributes);

/// "[tokens, 4096]"
std::string describe(const Value& value);

/// "linear([tokens, 4096], q4_k [1024, 4096])", with any attributes. The node's inputs must be in range.
std::string describe(const Model& model, const Program& program, const Node& node);

}  // namespace engine::kit
