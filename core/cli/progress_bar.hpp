#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace engine::cli {

/// One line on standard error that is redrawn in place and erased at the end. It draws nothing under -q, or if
/// standard error is no terminal. Not thread-safe.
class ProgressBar {
 public:
  enum class Unit { none, bytes };  ///< bytes adds the sizes and the speed

  explicit ProgressBar(std::string_view label, Unit unit = Unit::none);
  ~ProgressBar() { clear(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// Cheap to call often. A total of 0 is unknown.
  void update(uint64_t done, uint64_t total);

  /// Erases the line, so that something else can be printed. The next update draws it again.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  std::string figures(uint64_t done, uint64_t total, Clock::time_point now) const;

  std::string label_;
  Unit unit_;
  bool enabled_;
  bool drawn_ = false;
  std::optional<uint64_t> first_done_;  // a resumed download does not start at 0
  Clock::time_point started_;
  Clock::time_point last_drawn_;
};

}  // namespace engine::cli
