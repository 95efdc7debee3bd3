#include "core/base/format.hpp"
#include "packaging/manual/manual.hpp"

namespace engine::manual {
namespace {

constexpr const char* opening = R"(.SH NAME
engine \- run language models on whatever this machine has
.SH SYNOPSIS
.B engine
.I COMMAND
.RI [ OPTION .\|.\|.]
.br
.B engine \-\-version
.SH DESCRIPTION
Backends are plugins.
Unless one is named, the best that works is chosen, and
.B engine doctor
says why the others were skipped.
Results go to standard output, and all else to standard error.
.PP
.I MODEL
is a GGUF file, a Hugging Face folder,
.BR hf:owner/repo [ :quant ],
.BR demo ,
or a configured alias.
)";

constexpr const char* closing = R"(.SH ENVIRONMENT
.TP
.B ENGINE_PLUGIN_PATH
Folders to search first for plugins, separated by colons.
.TP
.B ENGINE_CONFIG
The configuration file.
.TP
.BR HF_HOME ", " HF_HUB_CACHE ", " HF_HUB_OFFLINE ", " HF_ENDPOINT ", " HF_TOKEN
As for other clients of the Hugging Face hub.
.SH FILES
.TP
.I \(ti/.config/engine/config.toml
The configuration.
.TP
.I \(ti/.local/share/engine/plugins
The user's own plugins.
.SH EXIT STATUS
0 when done, 1 after a failure while working, 2 for bad usage or input, and 3 if no backend is usable.
.SH SEE ALSO
The pages in
.I share/doc/engine\-core
of the installation.
)";

// \& keeps a leading dot or quote from being read as a request.
std::string roff(std::string_view text) { return "\\&" + escaped(text, "\\-"); }

std::string entry(const Argument& argument) {
  std::string heading = format("\\fB{}\\fR", roff(join(argument.spellings)));
  if (argument.takes_value()) heading += format(" \\fI{}\\fR", roff(argument.value_name));
  if (argument.positional()) heading = format("\\fI{}\\fR", roff(argument.names));

  std::string text = argument.help + ".";
  if (!argument.default_value.empty()) text += format(" The default is {}.", argument.default_value);
  if (!argument.excluded.empty()) text += format(" Not with {}.", argument.excluded);
  return format(".TP\n{}\n{}\n", heading, roff(text));
}

std::string usage(const CommandPage& command) {
  std::string text = "engine " + command.name;
  for (const Argument& argument : command.arguments) {
    if (argument.positional()) text += argument.required ? " " + argument.names : " [" + argument.names + "]";
  }
  return text;
}

}  // namespace

std::string man_page(const Manual& manual) {
  std::string page = format(".TH ENGINE 1 \"\" \"engine {}\"\n{}.SH COMMANDS\n", ENGINE_VERSION, opening);
  for (const CommandPage& command : manual.commands) {
    page += format(".SS \"{}\"\n{}.\n", usage(command), roff(command.summary));
    for (const Argument& argument : command.arguments) page += entry(argument);
  }
  page += ".SH OPTIONS OF EVERY COMMAND\n";
  for (const Argument& argument : manual.global) page += entry(argument);
  return page + closing;
}

}  // namespace engine::manual
