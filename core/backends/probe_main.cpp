// engine-probe PLUGIN THREADS [KEY VALUE]...: lists one plugin's devices, where a crash or a hang harms nobody.
#include <cstdio>
#include <cstdlib>

#include "core/backends/host_services.hpp"
#include "core/backends/probe_protocol.hpp"
#include "core/os/program.hpp"
#include "core/os/supervised_process.hpp"

namespace engine::backends {
namespace {

using Kind = ProbeRecord::Kind;

void send(ProbeRecord record) { os::write_answer(encode_record(std::move(record))); }

void answer(const std::vector<std::string>& arguments) {
  PluginReport report = PluginReport::of(arguments[0]);
  kit::Options options;
  for (size_t index = 2; index + 1 < arguments.size(); index += 2) options[arguments[index]] = arguments[index + 1];
  const HostServices host(
      report.name, std::strtoul(arguments[1].c_str(), nullptr, 10),
      {.log = [](int32_t level, std::string_view message) { send({Kind::log, std::string(message), level}); },
       .announce = [](std::string_view call, uint32_t seconds) { send({Kind::call, std::string(call), seconds}); }});
  inspect_plugin(report, host.table(), options, [&] { send({.kind = Kind::interim, .report = report}); });
  send({.kind = Kind::final, .report = report});
}

}  // namespace
}  // namespace engine::backends

int main(int count, char** given) {
  const std::span<char* const> arguments = engine::os::start_program(count, given).subspan(1);
  const auto work = [&] { engine::backends::answer({arguments.begin(), arguments.end()}); };
  if (arguments.size() >= 2 && engine::os::run_supervised(work)) return 0;
  std::fputs("engine-probe is started by engine itself. Run `engine doctor`.\n", stderr);
  return 2;
}
