#include <cmath>

#include "core/backends/bandwidth.hpp"
#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/cli/model_argument.hpp"
#include "core/cli/model_loading.hpp"
#include "core/cli/terminal.hpp"
#include "core/runtime/profile.hpp"
#include "core/setup/backend_request.hpp"

namespace engine::cli {
namespace {

constexpr uint32_t most_tokens = 1 << 24;

const char* name_of(const SpeedTest& test) { return test.kind == SpeedTest::Kind::prefill ? "prefill" : "decode"; }

struct Profile {
  SpeedTest test;
  std::vector<kit::Timing> timings;

  double seconds() const {
    double sum = 0;
    for (const kit::Timing& timing : timings) sum += timing.seconds;
    return sum;
  }
};

double bytes_per_second(const kit::Timing& timing) {
  return timing.seconds > 0 ? static_cast<double>(timing.bytes) / timing.seconds : 0;
}

Json profile_json(const Profile& profile, double bandwidth) {
  Json rows = Json::array();
  for (const kit::Timing& timing : profile.timings) {
    rows.add(Json::object()
                 .set("op", timing.name)
                 .set("runs", timing.runs)
                 .set("seconds", timing.seconds)
                 .set("bytes", timing.bytes)
                 .set("share_of_time", timing.seconds / profile.seconds())
                 .set("share_of_bandwidth", bytes_per_second(timing) / bandwidth));
  }
  return rows;
}

void print_profile(const Profile& profile, double bandwidth) {
  const SpeedTest& test = profile.test;
  print(format("\n{} of {} tokens, depth {}, batch {}: {:.2f} ms in ops\n", name_of(test), test.tokens, test.depth,
               test.batch, profile.seconds() * 1e3));
  print("    runs        ms    time    us/run          MB     GB/s  bandwidth  op\n");
  for (const kit::Timing& timing : profile.timings) {
    print(format("{:>8}{:>10.2f}{:>7.1f}%{:>10.1f}{:>12.1f}{:>9.1f}{:>10.1f}%  {}\n", timing.runs, timing.seconds * 1e3,
                 100 * timing.seconds / profile.seconds(), timing.seconds * 1e6 / static_cast<double>(timing.runs),
                 static_cast<double>(timing.bytes) / 1e6, bytes_per_second(timing) / 1e9,
                 100 * bytes_per_second(timing) / bandwidth, printable(timing.name)));
  }
}

class BenchCommand : public Command {
 public:
  void describe(Flags& flags) override {
    flags.add("MODEL", model_, "The model to time").required();
    flags.add("--prefill", prefills_, "Prompt lengths; 0 for none").range(0, most_tokens).comma_separated();
    flags.add("--decode", decode_, "Tokens to generate; 0 for none").range(0, most_tokens);
    flags.add("--depth", depths_, "Tokens in each sequence before it decodes").range(0, most_tokens).comma_separated();
    flags.add("--batch", batches_, "Sequences that decode together").range(1, 4096).comma_separated();
    flags.add("--repeat", repeats_, "Timed runs of each test, after a warm-up").range(1, 1000);
    flags.add("--profile", profile_, "Then show the time and bytes of each op");
    backend_.describe(flags);
  }

  void run(const GlobalFlags& global) override {
    const std::vector<SpeedTest> tests = list_tests();
    const Workload workload = workload_for(tests);
    if (backend_.context && *backend_.context < *workload.context) {
      bad_input("these tests need a context of {} tokens, but --context is {}", *workload.context, *backend_.context);
    }
    Report report = measure(tests, workload, global);
    if (profile_) {
      add_profiles(report, global);
    } else {
      report.json.set("bandwidth_gigabytes_per_second", Json());
      for (Json& result : report.results) result.set("profile", Json());
    }
    if (global.json) print_json(report.json.set("results", report.results));
  }

 private:
  struct Report {
    std::string device;
    Json json;
    std::vector<Json> results = {};
    std::vector<Profile> profiles = {};
  };

  Report measure(const std::vector<SpeedTest>& tests, const Workload& workload, const GlobalFlags& global) const {
    LoadedModel model = load_model(OpenModel::from(open_model_files(model_, global)), backend_, global, workload);
    if (profile_) require_timing(model);
    if (!global.json) print_heading(model);

    Report report{model.device().id(), result_json(model).set("repeat", repeats_)};
    for (const SpeedTest& test : tests) {
      const Speed speed = measure_speed(model.scheduler(), test, repeats_);
      const double spread = (speed.fastest - speed.slowest) / speed.median;
      const double gigabytes = speed.steps_per_second * static_cast<double>(model.network().bytes_per_token) / 1e9;
      report.results.push_back(Json::object()
                                   .set("test", name_of(test))
                                   .set("tokens", test.tokens)
                                   .set("depth", test.depth)
                                   .set("batch", test.batch)
                                   .set("tokens_per_second", speed.median)
                                   .set("spread", spread)
                                   .set("gigabytes_per_second", gigabytes));
      if (global.json) continue;
      print(format("{:<8}{:>8}{:>8}{:>7}{:>12.1f}{:>8.1f}%{:>9.1f}\n", name_of(test), test.tokens, test.depth,
                   test.batch, speed.median, 100 * spread, gigabytes));
    }
    if (!profile_) return report;
    for (const SpeedTest& test : tests) report.profiles.push_back({test, profile(model, test)});
    return report;
  }

  // The bandwidth is measured with the model gone, since a context holds only one and memory may not hold two.
  void add_profiles(Report& report, const GlobalFlags& global) const {
    backends::Request request = backend_request(backend_, global.settings);
    request.backend.reset();
    request.devices = {report.device};
    const std::unique_ptr<backends::OpenDevice> device = backends::open_device(request);
    double bandwidth = NAN;  // which JSON writes as null
    try {
      bandwidth = backends::measure_bandwidth(device->plugin_backend(), device->device());
      if (!global.json) print(format("\n{} reads weights at up to {:.1f} GB/s\n", report.device, bandwidth / 1e9));
    } catch (const kit::Error& error) {
      if (error.problem().reason != ENGINE_REASON_UNSUPPORTED) throw;
      log::warning("the bandwidth of {} is unknown, since it runs no f16 linear: {}", report.device, error.what());
    }

    report.json.set("bandwidth_gigabytes_per_second", bandwidth / 1e9);
    for (size_t index = 0; index < report.profiles.size(); ++index) {
      const Profile& each = report.profiles[index];
      report.results[index].set("profile", profile_json(each, bandwidth));
      if (!global.json) print_profile(each, bandwidth);
    }
  }

  std::vector<SpeedTest> list_tests() const {
    std::vector<SpeedTest> tests;
    tests.reserve(prefills_.size() + depths_.size() * batches_.size());
    for (const uint32_t tokens : prefills_) tests.push_back({SpeedTest::Kind::prefill, tokens});
    for (const uint32_t depth : depths_) {
      for (const uint32_t batch : batches_) tests.push_back({SpeedTest::Kind::decode, decode_, depth, batch});
    }
    std::erase_if(tests, [](const SpeedTest& test) { return test.tokens == 0; });
    if (tests.empty()) bad_input("there is nothing to time: --prefill and --decode are both 0");
    return tests;
  }

  static void print_heading(const LoadedModel& model) {
    print(format("{}\ndevice started in {:.2f} s, {} loaded in {:.2f} s\n\n", describe_model(model),
                 model.start_seconds(), format_bytes(model.network().weight_bytes), model.load_seconds()));
    print("test      tokens   depth  batch    tokens/s   spread     GB/s\n");
  }

  std::string model_;
  std::vector<uint32_t> prefills_{512};
  uint32_t decode_ = 128;
  std::vector<uint32_t> depths_{0};
  std::vector<uint32_t> batches_{1};
  uint32_t repeats_ = 5;
  bool profile_ = false;
  BackendFlags backend_;
};

const Registration<BenchCommand> registration("bench", "Measure prefill and decode speed");

}  // namespace
}  // namespace engine::cli
