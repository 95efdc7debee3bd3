// Each shell completes commands, flags and their choices. A positional argument is completed as a file.
#include "core/base/format.hpp"
#include "packaging/manual/manual.hpp"

namespace engine::manual {
namespace {

std::vector<Argument> flags_of(const Manual& manual, const CommandPage& command) {
  std::vector<Argument> flags = command.arguments;
  std::erase_if(flags, [](const Argument& argument) { return argument.positional(); });
  flags.insert(flags.end(), manual.global.begin(), manual.global.end());
  return flags;
}

// The empty name stands for "no command yet".
CommandPage before_any_command() {
  return {"", "", {{{"--version", "Print the versions", Flag::Kind::toggle}, {"--version"}}}};
}

std::string bash_case(const Manual& manual, const CommandPage& command) {
  std::vector<std::string> spellings;
  std::string values;
  for (const Argument& flag : flags_of(manual, command)) {
    spellings.insert(spellings.end(), flag.spellings.begin(), flag.spellings.end());
    if (!flag.takes_value()) continue;
    const std::string reply =
        flag.takes_file() ? "" : format("compopt +o default; words='{}'", join(flag.choices, " "));
    values += format("        {}) {} ;;\n", join(flag.spellings, " | "), reply);
  }
  return format(R"(    '{}')
      case $previous in
{}        *) if [[ $current == -* ]]; then words='{}'; elif [[ -z $command ]]; then words=$commands; fi ;;
      esac ;;
)",
                command.name, values, join(spellings, " "));
}

std::string zsh_quoted(const std::string& text) {
  std::string quoted = "'";
  for (const char character : text) quoted += character == '\'' ? "'\\''" : std::string(1, character);
  return quoted + "'";
}

std::string zsh_specifications(const std::vector<Argument>& flags) {
  std::string text;
  for (const Argument& flag : flags) {
    const std::string choices = flag.choices.empty() ? " " : format("({})", join(flag.choices, " "));
    const std::string value = format(":{}:{}", escaped(flag.value_name, ":"), flag.takes_file() ? "_files" : choices);
    for (const std::string& spelling : flag.spellings) {
      text += " \\\n      " + zsh_quoted(format("{}{}[{}]{}", flag.kind == Flag::Kind::list ? "*" : "", spelling,
                                                escaped(flag.help, "\\[]"), flag.takes_value() ? value : ""));
    }
  }
  return text;
}

std::string fish_line(const std::string& condition, const Argument& flag) {
  std::string line = "complete -c engine" + condition;
  for (const std::string& spelling : flag.spellings) {
    line += spelling.starts_with("--") ? " -l " + spelling.substr(2) : " -s " + spelling.substr(1);
  }
  if (flag.takes_value()) line += flag.takes_file() ? " -rF" : format(" -xa '{}'", join(flag.choices, " "));
  return format("{} -d '{}'\n", line, escaped(flag.help, "\\'"));
}

std::string command_names(const Manual& manual) {
  std::vector<std::string> names;
  names.reserve(manual.commands.size());
  for (const CommandPage& command : manual.commands) names.push_back(command.name);
  return join(names, " ");
}

}  // namespace

std::string bash_completions(const Manual& manual) {
  std::string cases = bash_case(manual, before_any_command());
  for (const CommandPage& command : manual.commands) cases += bash_case(manual, command);
  return format(R"script(_engine() {{
  local current=$2 previous=$3 commands='{}' command='' words='' word
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    if [[ -z $command && " $commands " == *" $word "* ]]; then command=$word; fi
  done
  case $command in
{}  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F _engine engine
)script",
                command_names(manual), cases);
}

std::string zsh_completions(const Manual& manual) {
  std::string summaries;
  std::string cases;
  for (const CommandPage& command : manual.commands) {
    summaries += format("\n  {}", zsh_quoted(command.name + ":" + command.summary));
    cases += format("  (argument:{})\n    _arguments '*:file:_files'{} ;;\n", command.name,
                    zsh_specifications(flags_of(manual, command)));
  }
  return format(R"(#compdef engine
local context state state_descr line
local -A opt_args
local -a subcommands=({})

_arguments '1:command:->command' '*::argument:->argument'{} && return

case $state:$words[1] in
  (command:*) _describe command subcommands ;;
{}esac
)",
                summaries, zsh_specifications(flags_of(manual, before_any_command())), cases);
}

std::string fish_completions(const Manual& manual) {
  const std::string at_first = format(" -n 'not __fish_seen_subcommand_from {}'", command_names(manual));
  std::string text = fish_line(at_first, before_any_command().arguments.front());
  for (const Argument& flag : manual.global) text += fish_line("", flag);
  for (const CommandPage& command : manual.commands) {
    text += format("complete -c engine{} -fa {} -d '{}'\n", at_first, command.name, escaped(command.summary, "\\'"));
    for (const Argument& flag : command.arguments) {
      if (!flag.positional()) text += fish_line(format(" -n '__fish_seen_subcommand_from {}'", command.name), flag);
    }
  }
  return text;
}

}  // namespace engine::manual
