#include "core/cli/progress_bar.hpp"

#include <algorithm>

#include "core/base/log.hpp"
#include "core/base/utf8.hpp"
#include "core/cli/terminal.hpp"

namespace engine::cli {
namespace {

constexpr auto redraw_interval = std::chrono::milliseconds(100);
constexpr int bar_width = 24;

// A line that wrapped could not be redrawn in place.
std::string_view first_characters(std::string_view text, int count) {
  std::string_view rest = text;
  for (; count > 0 && !rest.empty(); --count) rest.remove_prefix(utf8::first(rest).size);
  return text.substr(0, text.size() - rest.size());
}

}  // namespace

ProgressBar::ProgressBar(std::string_view label, Unit unit)
    : label_(printable(label)),
      unit_(unit),
      enabled_(takes_escape_codes(os::Stream::error) && log::enabled(log::Level::info)) {}

void ProgressBar::update(uint64_t done, uint64_t total) {
  if (!enabled_) return;
  const Clock::time_point now = Clock::now();
  if (!first_done_ || done < *first_done_) {
    first_done_ = done;
    started_ = now;
  }
  if (drawn_ && now - last_drawn_ < redraw_interval) return;

  const std::string right = figures(done, total, now);
  const int width = os::terminal_width(os::Stream::error) - 1;
  const std::string line = std::string(first_characters(label_, width - static_cast<int>(right.size()))) + right;
  print_aside(format("\r{}\x1b[K", first_characters(line, width)));
  drawn_ = true;
  last_drawn_ = now;
}

void ProgressBar::clear() {
  if (drawn_) print_aside("\r\x1b[K");
  drawn_ = false;
}

std::string ProgressBar::figures(uint64_t done, uint64_t total, Clock::time_point now) const {
  std::string text;
  if (total > 0) {
    const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
    const std::string filled(static_cast<size_t>(share * bar_width), '#');
    text = format(" [{:-<{}}] {:3}%", filled, bar_width, static_cast<int>(share * 100));
  }
  if (unit_ == Unit::bytes) {
    text += " " + format_bytes(done);
    const double seconds = std::chrono::duration<double>(now - started_).count();
    if (seconds > 0) text += format(" {}/s", format_bytes(static_cast<uint64_t>((done - *first_done_) / seconds)));
  }
  return text;
}

}  // namespace engine::cli
