#include "core/base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>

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

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("engine", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%v");
    made.set_level(spdlog::level::off);
    return made;
  }();
  return instance;
}

}  // namespace

void set_level(Level level) { logger().set_level(style(level).level); }

bool enabled(Level level) { return logger().should_log(style(level).level); }

void write(Level level, std::string_view message) {
  // Messages quote model files, hubs and plugins.
  const std::string line = std::string(style(level).prefix) + printable(message);
  logger().log(style(level).level, spdlog::string_view_t(line));
}

}  // namespace engine::log
