#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "core/base/error.hpp"

namespace engine::testing {

/// Whether the action throws bad input with a message that holds these words.
inline ::testing::AssertionResult is_refused(std::string_view words, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const bool as_expected = error.fault() == Fault::input && std::string_view(error.what()).find(words) != words.npos;
    return ::testing::AssertionResult(as_expected) << "expected \"" << words << "\" and got: " << error.what();
  }
  return ::testing::AssertionFailure() << "accepted, where \"" << words << "\" was expected";
}

}  // namespace engine::testing
