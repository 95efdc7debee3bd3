#pragma once

#include <string>
#include <vector>

#include "core/setup/flags.hpp"

namespace engine::manual {

struct Argument : Flag::Description {
  std::vector<std::string> spellings;  ///< {"-n", "--max-tokens"}; none for a positional argument

  bool positional() const { return spellings.empty(); }
  bool takes_value() const { return kind != Flag::Kind::toggle; }
  bool takes_file() const { return value_name == "FILE" || value_name.ends_with(".json"); }
};

struct CommandPage {
  std::string name;
  std::string summary;
  std::vector<Argument> arguments;
};

struct Manual {
  std::vector<Argument> global;  ///< those that every command takes
  std::vector<CommandPage> commands;
};

/// `text` with `escape` put before each of the `special` characters.
std::string escaped(std::string_view text, std::string_view special, std::string_view escape = "\\");

std::string man_page(const Manual& manual);
std::string bash_completions(const Manual& manual);
std::string zsh_completions(const Manual& manual);
std::string fish_completions(const Manual& manual);

}  // namespace engine::manual
