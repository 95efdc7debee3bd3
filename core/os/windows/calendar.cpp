#include "core/os/calendar.hpp"

#include "core/base/error.hpp"

namespace engine::os {

std::tm calendar_time(std::time_t seconds, Zone zone) {
  std::tm time{};
  if ((zone == Zone::utc ? gmtime_s(&time, &seconds) : localtime_s(&time, &seconds)) != 0) {
    bad_input("{} seconds since 1970 is beyond the calendar", seconds);
  }
  return time;
}

}  // namespace engine::os
