#pragma once

#include <ctime>

namespace engine::os {

enum class Zone { utc, local };

/// The date and time of day, at a number of seconds since 1970. Thread-safe.
std::tm calendar_time(std::time_t seconds, Zone zone);

}  // namespace engine::os
