#include "core/cli/command.hpp"

namespace engine::cli {

void GlobalFlags::describe(Flags& flags) {
  flags.add("--json", json, "Print the result as JSON");
  flags.add("-v,--verbose", verbose, "Say more on standard error");
  flags.add("-q,--quiet", quiet, "Say nothing but errors on standard error").excludes("--verbose");
  flags.add("--config", config, "Read this configuration file and not the usual one").value_name("FILE");
}

std::map<std::string, CommandEntry>& registered_commands() {
  static std::map<std::string, CommandEntry> commands;
  return commands;
}

}  // namespace engine::cli
