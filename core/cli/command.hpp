#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/config/settings.hpp"
#include "core/setup/flags.hpp"

namespace engine::cli {

/// The flags that every command takes, before or after its name. -v and -q have already set the log level.
struct GlobalFlags {
  bool json = false;
  bool verbose = false;
  bool quiet = false;
  std::optional<std::string> config;
  config::Settings settings;  ///< from the file and the environment; a flag beats them

  void describe(Flags& flags);
};

/// A command is one file, NAME_command.cpp, with a class like this one and a Registration of it.
class Command {
 public:
  virtual ~Command() = default;

  virtual void describe(Flags& flags) = 0;

  /// An engine::Error is printed, and its fault becomes the exit status.
  virtual void run(const GlobalFlags& global) = 0;
};

struct CommandEntry {
  const char* summary;
  std::unique_ptr<Command> (*create)();
};

std::map<std::string, CommandEntry>& registered_commands();

/// `const Registration<TokenizeCommand> registration("tokenize", "Print the token ids of a text");`
template <typename T>
struct Registration {
  Registration(const char* name, const char* summary) {
    registered_commands()[name] = {summary, []() -> std::unique_ptr<Command> { return std::make_unique<T>(); }};
  }
};

}  // namespace engine::cli
