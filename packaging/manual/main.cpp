// A build tool: write_manual MAN_PAGE BASH ZSH FISH
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/cli/command.hpp"
#include "packaging/manual/manual.hpp"

namespace engine::manual {
namespace {

std::vector<Argument> arguments_of(const Flags& flags) {
  std::vector<Argument> arguments;
  for (const Flag& flag : flags.all()) {
    Argument& argument = arguments.emplace_back(Argument{flag.description(), {}});
    std::istringstream names(argument.names);
    for (std::string name; std::getline(names, name, ',') && name.starts_with('-');) argument.spellings.push_back(name);
  }
  return arguments;
}

Manual describe_program() {
  Flags global_flags;
  cli::GlobalFlags global;
  bool help = false;
  global.describe(global_flags);
  global_flags.add("-h,--help", help, "Print the help");

  Manual manual = {arguments_of(global_flags), {}};
  for (const auto& [name, entry] : cli::registered_commands()) {
    Flags flags;
    const auto command = entry.create();
    command->describe(flags);
    manual.commands.push_back({name, entry.summary, arguments_of(flags)});
  }
  return manual;
}

bool write_file(const std::filesystem::path& path, const std::string& text) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream file(path);
  return static_cast<bool>(file << text << std::flush);
}

}  // namespace

std::string escaped(std::string_view text, std::string_view special, std::string_view escape) {
  std::string result;
  for (const char character : text) {
    if (special.find(character) != std::string_view::npos) result += escape;
    result += character;
  }
  return result;
}

}  // namespace engine::manual

int main(int count, char** paths) {
  using namespace engine::manual;
  const std::array writers = {man_page, bash_completions, zsh_completions, fish_completions};
  if (static_cast<size_t>(count) != writers.size() + 1) {
    std::fputs("usage: write_manual MAN_PAGE BASH ZSH FISH\n", stderr);
    return 2;
  }
  const Manual manual = describe_program();
  for (size_t i = 0; i < writers.size(); ++i) {
    if (write_file(paths[i + 1], writers[i](manual))) continue;
    std::perror(paths[i + 1]);
    return 1;
  }
}
