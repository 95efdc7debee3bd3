#include "core/backends/probe.hpp"

#include <algorithm>
#include <system_error>

#include "core/backends/probe_protocol.hpp"
#include "core/base/log.hpp"
#include "core/os/environment.hpp"
#include "platform/names.hpp"

namespace engine::backends {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double quiet_seconds = 2;      // a longer wait is announced
constexpr double longest_seconds = 600;  // however many slow calls a plugin announces
constexpr size_t longest_record = size_t{1} << 20;
constexpr size_t longest_excerpt = 200;

std::string excerpt(std::string_view bytes) {
  std::string text(bytes.substr(0, longest_excerpt));
  std::replace_if(text.begin(), text.end(), [](unsigned char byte) { return byte < ' ' || byte > '~'; }, ' ');
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

/// Follows one child until it has answered, ended or run out of time.
class Conversation {
 public:
  Conversation(PluginReport& report, const Request& request)
      : report_(report), request_(request), allowed_(request.probe_seconds) {}

  void follow(os::SupervisedProcess& child) {
    while (!over_) {
      const double wake = announced_wait_ ? deadline() : std::min(deadline(), quiet_seconds);
      const auto patience = std::chrono::milliseconds(static_cast<int64_t>(std::max(wake - elapsed(), 0.0) * 1000) + 1);
      const os::WorkerOutput output = child.read(patience);
      take_printed(output);
      take_answer(output.answer);
      if (!over_ && output.ending) ended(*output.ending);
      if (!over_) check_time();
    }
    if (!report_.problem && !printed_.empty()) printed_rubbish();
  }

 private:
  double elapsed() const { return std::chrono::duration<double>(Clock::now() - started_).count(); }
  double deadline() const {
    return std::min(call_started_ + allowed_, std::max(longest_seconds, request_.probe_seconds));
  }

  void take_printed(const os::WorkerOutput& output) {
    if (printed_.size() < longest_excerpt) printed_ += output.standard_output;
    if (output.standard_error.empty()) return;
    last_words_ = excerpt(output.standard_error);
    log::debug("{} printed: {}", report_.name, last_words_);
  }

  void take_answer(const std::string& bytes) {
    unread_ += bytes;
    for (size_t end = 0; !over_ && (end = unread_.find('\n')) != std::string::npos; unread_.erase(0, end + 1)) {
      if (auto record = decode_record(std::string_view(unread_).substr(0, end))) {
        take(*record);
      } else {
        garbled();
      }
    }
    if (!over_ && unread_.size() > longest_record) garbled();
  }

  void take(ProbeRecord& record) {
    if (record.kind == ProbeRecord::Kind::log) {
      logging_handlers(report_.name).log(static_cast<int32_t>(record.number), record.text);
    } else if (record.kind == ProbeRecord::Kind::call) {
      call_ = record.text;
      call_started_ = elapsed();
      allowed_ = std::max(request_.probe_seconds, static_cast<double>(record.number));
    } else {
      record.report.name = report_.name;
      record.report.path = report_.path;
      report_ = std::move(record.report);
      over_ = record.kind == ProbeRecord::Kind::final;
    }
  }

  void check_time() {
    if (elapsed() >= deadline()) {
      give_up(
          "probe_timeout", format("it did not return from {} within {:.3g} s", call_, deadline() - call_started_),
          "If the driver is only slow, raise probe_timeout in the configuration; if it hangs, reload it or reboot.");
    } else if (!announced_wait_ && elapsed() >= quiet_seconds) {
      announced_wait_ = true;
      log::info("waiting for {}, which is in {} (up to {:.0f} s)", report_.name, call_, allowed_);
    }
  }

  void ended(const os::Ending& ending) {
    const std::string words = last_words_.empty() ? "" : format(", after printing \"{}\"", last_words_);
    if (ending.crash.empty()) {
      give_up("probe_exited", format("it exited with status {} in {}{}", ending.status, call_, words), report_it());
    } else if (ending.illegal_instruction) {
      give_up("probe_crashed", format("it crashed with {} in {}{}", ending.crash, call_, words),
              "It probably uses instructions that this processor lacks. Install a build for older processors.");
    } else {
      give_up("probe_crashed", format("it crashed with {} in {}{}", ending.crash, call_, words), report_it());
    }
  }

  void garbled() {
    give_up("probe_garbled", format("it wrote \"{}\" into the probe's answer in {}", excerpt(unread_), call_),
            report_it());
  }

  // In this process the same would end up among the results. A user who names the plugin may want that, for a driver's
  // debugging output.
  void printed_rubbish() {
    kit::Problem problem{
        "probe_printed", format("it printed \"{}\" to standard output", excerpt(printed_)),
        format("Turn off its driver's debugging output, or use it anyway with --backend {}.", report_.name)};
    if (request_.backend || !request_.devices.empty()) {
      problem.remedy = "Turn off its driver's debugging output.";
      report_.findings.warnings.push_back(std::move(problem));
    } else {
      report_.problem = std::move(problem);
    }
  }

  std::string report_it() const {
    return format("Update the plugin and its driver, or add \"{}\" to disabled_plugins in the configuration.",
                  report_.name);
  }

  void give_up(std::string reason, std::string message, std::string remedy) {
    report_.problem = {std::move(reason), std::move(message), std::move(remedy)};
    over_ = true;
  }

  PluginReport& report_;
  const Request& request_;
  Clock::time_point started_ = Clock::now();
  std::string call_ = "engine-probe";
  double call_started_ = 0;
  double allowed_;
  std::string unread_;
  std::string printed_;
  std::string last_words_;
  bool announced_wait_ = false;
  bool over_ = false;
};

}  // namespace

HostServices::Handlers logging_handlers(const std::string& plugin) {
  return {.log = [plugin](int32_t level, std::string_view message) {
    const log::Level ours = level >= ENGINE_LOG_WARNING ? log::Level::warning
                            : level == ENGINE_LOG_INFO  ? log::Level::info
                                                        : log::Level::debug;
    if (log::enabled(ours)) log::write(ours, format("{}: {}", plugin, message));
  }};
}

Probe probe_plugin(const std::filesystem::path& path, const kit::Options& offered, const Request& request) {
  Probe probe{PluginReport::of(path)};
  const std::filesystem::path program =
      os::install_prefix() / "lib" / "engine" / format("engine-probe{}", platform::program_suffix);
  std::vector<std::string> arguments{path.string(), std::to_string(request.threads)};
  for (const auto& [key, value] : offered) arguments.insert(arguments.end(), {key, value});

  try {
    probe.child = std::make_unique<os::SupervisedProcess>(program, arguments);
  } catch (const std::system_error& error) {
    log::warning("cannot start {} ({}), so {} is probed in this process, where a faulty driver can crash or hang it",
                 program.string(), error.what(), probe.report.name);
    const HostServices host(probe.report.name, request.threads, logging_handlers(probe.report.name));
    inspect_plugin(probe.report, host.table(), offered);
    return probe;
  }
  Conversation(probe.report, request).follow(*probe.child);
  if (probe.report.problem) probe.child.reset();
  return probe;
}

}  // namespace engine::backends
