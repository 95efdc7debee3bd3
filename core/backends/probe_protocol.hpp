// What engine-probe tells its parent: a record a line, as fields between tabs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/backends/plugin_report.hpp"

namespace engine::backends {

struct ProbeRecord {
  enum class Kind : uint8_t {
    log,      ///< `text` at the level `number`
    call,     ///< `text` comes next, and may take `number` seconds
    interim,  ///< the report so far
    final
  };

  Kind kind = Kind::log;
  std::string text = {};
  int64_t number = 0;
  PluginReport report = {};  ///< without its name and path
};

/// With its newline.
std::string encode_record(ProbeRecord record);

/// Nothing if the line is no record.
std::optional<ProbeRecord> decode_record(std::string_view line);

}  // namespace engine::backends
