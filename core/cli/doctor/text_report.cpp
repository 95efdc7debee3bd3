#include <algorithm>

#include "core/cli/doctor/diagnosis.hpp"
#include "core/cli/terminal.hpp"

namespace engine::cli {
namespace {

constexpr size_t label_width = 14;

class TextReport {
 public:
  TextReport(const Diagnosis& diagnosis, bool verbose) : diagnosis_(diagnosis), verbose_(verbose) {}

  std::string write() && {
    line(0, format("engine {}, plugin ABI {}.{}", ENGINE_VERSION, ENGINE_PLUGIN_ABI_MAJOR, ENGINE_PLUGIN_ABI_MINOR));
    for (const backends::PluginReport& each : diagnosis_.survey.plugins) plugin(each);
    heading("Plugin folders", "");
    for (const std::filesystem::path& folder : diagnosis_.survey.folders) line(1, printable(folder.string()));
    settings();
    if (diagnosis_.model) model(*diagnosis_.model);
    verdict();
    return std::move(text_);
  }

 private:
  void line(size_t depth, const std::string& content) { text_ += std::string(2 * depth, ' ') + content + '\n'; }

  void heading(const std::string& title, const std::string& rest) {
    text_ += '\n';
    line(0, palette_.bold(printable(title)) + (rest.empty() ? "" : "  " + rest));
  }

  /// `value` is already printable, and may be coloured.
  void painted_field(size_t depth, const std::string& label, const std::string& value, size_t width = label_width) {
    line(depth, palette_.dim(format("{:{}} ", printable(label), width)) + value);
  }

  void field(size_t depth, const std::string& label, const std::string& value, size_t width = label_width) {
    painted_field(depth, label, printable(value), width);
  }

  std::string status(const std::optional<kit::Problem>& problem) const {
    if (!problem) return palette_.green("ok");
    const std::string words = format("skipped [{}]", printable(problem->reason));
    return backends::is_harmless(*problem) ? palette_.dim(words) : palette_.red(words);
  }

  void explain(size_t depth, const kit::Problem& problem) {
    field(depth, "why", problem.message);
    if (!problem.remedy.empty()) painted_field(depth, "remedy", palette_.cyan(printable(problem.remedy)));
  }

  void plugin(const backends::PluginReport& report) {
    heading(report.name, status(report.problem));
    if (report.problem) explain(1, *report.problem);
    const std::string version = report.version.empty() ? "" : format("version {}, ", report.version);
    field(1, "file", report.path.string() + (report.abi.empty() ? "" : format(" ({}ABI {})", version, report.abi)));
    for (const kit::Library& library : report.findings.libraries) {
      field(1, library.name, library.path + (library.version.empty() ? "" : format(" ({})", library.version)));
    }
    for (const kit::Problem& warning : report.findings.warnings) {
      painted_field(1, "warning", palette_.yellow(printable(format("[{}] {}", warning.reason, warning.message))));
      if (!warning.remedy.empty()) painted_field(1, "remedy", palette_.cyan(printable(warning.remedy)));
    }
    for (const kit::OptionDescription& option : report.options) {
      if (verbose_) field(1, "option", format("{}: {}", option.name, option.description));
    }
    for (size_t index = 0; index < report.findings.devices.size(); ++index) device(report, index);
  }

  void device(const backends::PluginReport& report, size_t index) {
    const kit::Device& found = report.findings.devices[index];
    const std::string id = report.device_id(index);
    line(1, format("{}  {}  {}", palette_.bold(printable(id)), printable(found.name),
                   id == diagnosis_.selected() ? palette_.green("selected") : status(problem_of(report, found))));
    const bool already_said = report.problem && found.problem && report.problem->message == found.problem->message;
    if (found.problem && !already_said) explain(2, *found.problem);

    size_t width = label_width;
    for (const kit::Property& capability : found.capabilities) width = std::max(width, capability.name.size());
    field(2, "kind", kind_name(found.kind) + (found.pci_address.empty() ? "" : " at " + found.pci_address), width);
    if (found.total_bytes != 0) {
      field(2, "memory", format("{} free of {}", format_bytes(found.free_bytes), format_bytes(found.total_bytes)),
            width);
    }
    for (const kit::Property& capability : found.capabilities) field(2, capability.name, capability.value, width);
    const auto test = diagnosis_.self_tests.find(id);
    if (test != diagnosis_.self_tests.end()) self_test(test->second, width);
  }

  void self_test(const SelfTest& test, size_t width) {
    const std::string counts =
        format("{} passed, {} failed, {} skipped", test.passed, test.failures.size(), test.skipped);
    std::string painted = test.passed > 0 ? palette_.green(counts) : palette_.yellow(counts);
    if (!test.failures.empty()) painted = palette_.red(counts);
    painted_field(2, "self-test", painted, width);
    for (const SelfTest::Failure& failure : test.failures) field(2, "", failure.text(), width);
    if (test.bytes_per_second) field(2, "bandwidth", format("{:.1f} GB/s", *test.bytes_per_second / 1e9), width);
  }

  void settings() {
    const config::Settings& all = diagnosis_.settings;
    heading("Settings", printable(all.file.string()) + (all.file_exists ? "" : palette_.dim(" (absent)")));
    size_t width = label_width;
    for (const auto& [key, origin] : all.origins) width = std::max(width, key.size());
    for (const auto& [key, origin] : all.origins) {
      const std::string value = format("{:12}", origin.value.empty() ? "-" : printable(origin.value));
      painted_field(1, key, value + palette_.dim(format(" ({})", printable(origin.source))), width);
    }
  }

  void model(const ModelCheck& check) {
    heading("Model", printable(check.path.string()));
    for (const ModelAspect& aspect : check.aspects) {
      const std::string mark = aspect.supported ? palette_.green("ok") : palette_.red("no");
      painted_field(1, aspect.name, mark + "  " + printable(aspect.detail));
      if (aspect.name != "placement") continue;
      for (const backends::Move& move : check.moves) {
        field(1, "", format("    {} x {} on {}: {}", move.nodes, move.op, move.destination, move.why));
      }
    }
  }

  void verdict() {
    const backends::Survey& survey = diagnosis_.survey;
    if (survey.ranking.empty()) {
      heading("Selected", palette_.red("nothing"));
    } else {
      const backends::Candidate& best = survey.ranking.front();
      const std::string& name = survey.plugins[best.plugin].findings.devices[best.device].name;
      heading("Selected", palette_.green(printable(survey.id(best))) + "  " + printable(name));
    }
    if (!survey.named.empty()) {
      line(1, palette_.dim("A backend was named, so no other was probed. --backend auto shows all."));
    }
  }

  const Diagnosis& diagnosis_;
  bool verbose_;
  Palette palette_{os::Stream::output};
  std::string text_;
};

}  // namespace

std::string text_report(const Diagnosis& diagnosis, bool verbose) { return TextReport(diagnosis, verbose).write(); }

}  // namespace engine::cli
