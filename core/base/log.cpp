#include "core/base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <mutex>

#include "core/base/log_sink.hpp"
#include "core/base/printable.hpp"

namespace engine::log {
namespace {

struct LevelStyle {
  spdlog::level::level_enum level;
  std::string_view prefix;
};

const LevelStyle& style(Level level) {
  static constexpr std::array<LevelStyle, 5> styles{{{spdlog::level::debug, "debug: "},
                                                     {spdlog::level::info, ""},
                                                     {spdlog::level::warn, "warning: "},
                                                     {spdlog::level::err, "error: "},
                                                     {spdlog::level::off, ""}}};
  return styles.at(static_cast<size_t>(level));
}

// Neither this nor the diversion is ever destroyed, because a model's thread may still log while the process exits.
spdlog::logger& logger() {
  static auto* const instance = [] {
    auto* made = new spdlog::logger("engine", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("%v");
    made->set_level(spdlog::level::off);
    return made;
  }();
  return *instance;
}

struct Diversion {
  std::recursive_mutex mutex;
  Sink sink;
};

Diversion& diversion() {
  static auto* const instance = new Diversion;
  return *instance;
}

}  // namespace

void set_sink(Sink sink) {
  const std::scoped_lock lock(diversion().mutex);
  diversion().sink = std::move(sink);
}

void set_level(Level level) { logger().set_level(style(level).level); }

bool enabled(Level level) { return logger().should_log(style(level).level); }

void write(Level level, std::string_view message) {
  if (!enabled(level)) return;
  const std::string text = printable(message);  // messages quote model files, hubs and plugins
  const std::scoped_lock lock(diversion().mutex);
  if (diversion().sink) return diversion().sink(level, text);
  const std::string line = std::string(style(level).prefix) + text;
  logger().log(style(level).level, spdlog::string_view_t(line));
}

}  // namespace engine::log
