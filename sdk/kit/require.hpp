#pragma once

#include <engine/kit/error.hpp>
#include <string>

namespace engine::kit {

/// Throws `invalid_argument`.
[[noreturn]] void refuse(const std::string& message);
[[noreturn]] void refuse(const char* message);

inline void require(bool rule_holds, const char* message) {
  if (!rule_holds) refuse(message);
}

/// Refuses with "WHAT is FOUND, but must be below LIMIT", and the like.
void require_below(const char* what, uint64_t found, uint64_t limit);
void require_at_most(const char* what, uint64_t found, uint64_t limit);
void require_equal(const char* what, uint64_t found, uint64_t expected);

}  // namespace engine::kit
