#include <engine/plugin.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <system_error>

#include "core/backends/ranking.hpp"
#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/cli/parser.hpp"
#include "core/cli/terminal.hpp"
#include "core/os/console.hpp"
#include "core/os/program.hpp"

namespace engine::cli {
namespace {

constexpr const char* out_of_memory = "error: out of memory. Try a smaller model or a smaller --context.\n";

// A failed allocation cannot always be thrown as far as main: not from a destructor, nor while an error is reported.
void never_abort_for_memory() {
  static std::atomic<bool> memory_ran_out = false;
  std::set_new_handler([] {
    memory_ran_out = true;
    throw std::bad_alloc();
  });
  static const std::terminate_handler usual = std::set_terminate([] {
    if (!memory_ran_out) usual();
    std::fputs(out_of_memory, stderr);
    std::_Exit(static_cast<int>(Fault::runtime));
  });
}

void run(std::span<char* const> arguments) {
  const std::string version =
      format("engine {} (plugin ABI {}.{})", ENGINE_VERSION, ENGINE_PLUGIN_ABI_MAJOR, ENGINE_PLUGIN_ABI_MINOR);
  GlobalFlags global;
  const std::unique_ptr<Command> command = parse_command_line(arguments, version, global);
  if (!command) return;

  global.settings = config::load_settings(global.config);
  log::set_level(global.quiet ? log::Level::error : global.verbose ? log::Level::debug : global.settings.log_level);
  command->run(global);
  print("");  // reports a failure to write what is still buffered
}

// Not through the log, which a configuration may have turned off.
int report(Fault fault, std::string_view message) {
  const std::string label = Palette(os::Stream::error).red("error:");
  print_aside(format("{} {}\n", label, printable(message)));
  return static_cast<int>(fault);
}

}  // namespace
}  // namespace engine::cli

int main(int count, char** arguments) {
  using engine::Fault;
  using engine::cli::report;
  engine::cli::never_abort_for_memory();
  try {
    engine::cli::run(engine::os::start_program(count, arguments));
    return 0;
  } catch (const engine::cli::OutputClosed&) {
    return 0;
  } catch (const engine::Error& error) {
    return report(error.fault(), error.what());
  } catch (const engine::kit::Error& error) {
    return report(Fault::runtime, engine::backends::as_sentences(error.problem()));
  } catch (const std::bad_alloc&) {
    std::fputs(engine::cli::out_of_memory, stderr);
    return static_cast<int>(Fault::runtime);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::resource_unavailable_try_again) return report(Fault::runtime, error.what());
    return report(Fault::runtime, "cannot start a thread: memory is short, or the limit on processes is reached.");
  } catch (const std::exception& error) {
    return report(Fault::runtime, error.what());
  }
}
