#pragma once

#include <cstddef>
#include <functional>

namespace engine::kit {

/// Calls work(first, end) on ranges that cover [0, count), on several threads if `operations` repays starting them.
/// An item's result must not depend on its range, so that the bits are the same on any machine.
void spread(size_t count, size_t operations, const std::function<void(size_t, size_t)>& work);

}  // namespace engine::kit
