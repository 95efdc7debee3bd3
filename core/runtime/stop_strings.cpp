#include "core/runtime/stop_strings.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/utf8.hpp"

namespace engine {
namespace {

constexpr size_t most_stops = 64;
constexpr size_t longest_stop = 1024;

}  // namespace

void check_stop_strings(const std::vector<std::string>& stops) {
  if (stops.size() > most_stops) bad_input("there are {} stop strings; the limit is {}", stops.size(), most_stops);
  for (const std::string& stop : stops) {
    if (stop.empty() || stop.size() > longest_stop) {
      bad_input("a stop string must have 1 to {} bytes, not {}", longest_stop, stop.size());
    }
    utf8::require_valid(stop, "a stop string");
  }
}

StopStrings::StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {
  check_stop_strings(stops_);
  // Of those that end at the same byte, the longest cuts.
  std::ranges::sort(stops_, std::greater(), [](const std::string& stop) { return stop.size(); });
}

std::string StopStrings::push(std::string_view piece) {
  if (matched()) return {};
  for (const char byte : piece) {
    held_ += byte;
    const auto stop = std::ranges::find_if(stops_, [&](const std::string& text) { return held_.ends_with(text); });
    if (stop == stops_.end()) continue;
    match_ = *stop;
    held_.resize(held_.size() - stop->size());
    return finish();
  }

  const auto may_begin_stop = [&](std::string_view tail) {
    return std::ranges::any_of(stops_, [&](const std::string& stop) { return stop.starts_with(tail); });
  };
  size_t safe = 0;
  while (safe < held_.size() && !may_begin_stop(std::string_view(held_).substr(safe))) ++safe;
  std::string released = held_.substr(0, safe);
  held_.erase(0, safe);
  return released;
}

std::string StopStrings::finish() { return std::exchange(held_, {}); }

}  // namespace engine
