// The only file that includes CLI11, which takes seconds to compile. It splits the command line and writes the help;
// Flag checks and converts the values.
#include "core/cli/parser.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "core/base/error.hpp"
#include "core/base/spelling.hpp"
#include "core/cli/terminal.hpp"

namespace engine::cli {
namespace {

using Bindings = std::vector<std::pair<const CLI::Option*, const Flag*>>;

CLI::Option* add_valued(CLI::App& app, const Flag::Description& flag) {
  CLI::Option* option = app.add_option(flag.names, CLI::callback_t(), flag.help);
  if (flag.names.starts_with('-')) {
    // One value each time, so that a repeated flag never swallows a positional argument.
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    option->option_text(flag.value_name + (flag.default_value.empty() ? "" : " [" + flag.default_value + "]"));
  } else if (flag.kind == Flag::Kind::list) {
    option->expected(1, -1)->allow_extra_args();
  }
  return option->required(flag.required);
}

void bind_flags(CLI::App& app, const Flags& flags, const std::string& group, Bindings& bindings) {
  for (const Flag& flag : flags.all()) {
    const Flag::Description& description = flag.description();
    CLI::Option* option = description.kind == Flag::Kind::toggle
                              ? app.add_flag(description.names, description.help)->disable_flag_override()
                              : add_valued(app, description);
    option->group(group);
    if (!description.excluded.empty()) option->excludes(description.excluded);
    bindings.emplace_back(option, &flag);
  }
}

std::string explain_extra(const CLI::App& command, const std::string& argument) {
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  if (argument.starts_with('-')) {
    const std::string written = argument.substr(0, argument.find('='));
    return format("there is no flag {}; the nearest is {}", written, nearest_name(written, names));
  }
  const bool takes_text = command.get_option_no_throw("--prompt") != nullptr;
  return format("the argument '{}' was not expected{}", argument, takes_text ? "; a text goes in quotes after -p" : "");
}

[[noreturn]] void refuse(const CLI::App& app, const CLI::ParseError& error) {
  if (const auto chosen = app.get_subcommands(); !chosen.empty()) {
    const CLI::App& command = *chosen.front();
    std::vector<std::string> extras = command.remaining();
    std::erase(extras, "--");
    const std::string cause = extras.empty() ? error.what() : explain_extra(command, extras.front());
    bad_input("{}. See `engine {} --help`.", cause, command.get_name());
  }
  const auto unknown = app.remaining();
  if (!unknown.empty() && !unknown.front().starts_with('-')) {
    std::vector<std::string> names;
    for (const auto& [name, entry] : registered_commands()) names.push_back(name);
    bad_input("there is no command '{}'; the commands are {}", unknown.front(), join(names));
  }
  bad_input("{}. See `engine --help`.", error.what());
}

}  // namespace

std::unique_ptr<Command> parse_command_line(std::span<char* const> arguments, const std::string& version,
                                            GlobalFlags& global) {
  CLI::App app("Runs language models on whatever this machine has.", "engine");
  app.set_help_flag("-h,--help", "Print this help");
  app.set_version_flag("--version", version, "Print the versions of the engine and of its plugin ABI");
  app.require_subcommand(0, 1);
  app.allow_windows_style_options(false);  // or a path such as /models/x.gguf would be a flag there
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.footer("MODEL is a GGUF file, a Hugging Face folder, hf:owner/repo[:quant], demo, or a configured alias.");

  Bindings bindings;
  Flags global_flags;
  global.describe(global_flags);
  bind_flags(app, global_flags, "Options", bindings);

  std::map<std::string, std::pair<std::unique_ptr<Command>, Flags>> commands;
  for (const auto& [name, entry] : registered_commands()) {
    auto& [command, flags] = commands[name];
    command = entry.create();
    command->describe(flags);
    CLI::App* subcommand = app.add_subcommand(name, entry.summary)->group("Commands");
    bind_flags(*subcommand, flags, "Options", bindings);
    bind_flags(*subcommand, global_flags, "Options of every command", bindings);
  }

  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return nullptr;
  } catch (const CLI::CallForVersion&) {
    print(version + "\n");
    return nullptr;
  } catch (const CLI::ParseError& error) {
    refuse(app, error);
  }
  if (app.get_subcommands().empty()) bad_input("a command is needed.\n\n{}", app.help());

  for (const auto& [option, flag] : bindings) {
    if (option->count() > 0) flag->assign(option->results());
  }
  return std::move(commands.at(app.get_subcommands().front()->get_name()).first);
}

}  // namespace engine::cli
