#include "core/base/error.hpp"
#include "core/cli/model_argument.hpp"
#include "core/cli/model_loading.hpp"
#include "core/cli/terminal.hpp"
#include "core/runtime/benchmark.hpp"

namespace engine::cli {
namespace {

constexpr uint32_t most_tokens = 1 << 24;

class BenchCommand : public Command {
 public:
  void describe(Flags& flags) override {
    flags.add("MODEL", model_, "The model to time").required();
    flags.add("--prefill", prefills_, "Prompt lengths; 0 for none").range(0, most_tokens).comma_separated();
    flags.add("--decode", decode_, "Tokens to generate; 0 for none").range(0, most_tokens);
    flags.add("--depth", depths_, "Tokens in each sequence before it decodes").range(0, most_tokens).comma_separated();
    flags.add("--batch", batches_, "Sequences that decode together").range(1, 4096).comma_separated();
    flags.add("--repeat", repeats_, "Timed runs of each test, after a warm-up").range(1, 1000);
    backend_.describe(flags);
  }

  int run(const GlobalFlags& global) override {
    const std::vector<SpeedTest> tests = list_tests();
    const Workload workload = workload_for(tests);
    if (backend_.context && *backend_.context < *workload.context) {
      bad_input("these tests need a context of {} tokens, but --context is {}", *workload.context, *backend_.context);
    }
    LoadedModel model = load_model(OpenModel::open(resolve_model(model_, global)), backend_, global, workload);
    if (!global.json) print_heading(model);

    Json results = Json::array();
    for (const SpeedTest& test : tests) {
      const Speed speed = measure_speed(model.scheduler(), test, repeats_);
      const char* name = test.kind == SpeedTest::Kind::prefill ? "prefill" : "decode";
      const double spread = (speed.fastest - speed.slowest) / speed.median;
      const double gigabytes = speed.steps_per_second * static_cast<double>(model.network().bytes_per_token) / 1e9;
      results.add(Json::object()
                      .set("test", name)
                      .set("tokens", test.tokens)
                      .set("depth", test.depth)
                      .set("batch", test.batch)
                      .set("tokens_per_second", speed.median)
                      .set("spread", spread)
                      .set("gigabytes_per_second", gigabytes));
      if (global.json) continue;
      print(format("{:<8}{:>8}{:>8}{:>7}{:>12.1f}{:>8.1f}%{:>9.1f}\n", name, test.tokens, test.depth, test.batch,
                   speed.median, 100 * spread, gigabytes));
    }
    if (global.json) print_json(result_json(model).set("repeat", repeats_).set("results", results));
    return 0;
  }

 private:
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
  BackendFlags backend_;
};

const Registration<BenchCommand> registration("bench", "Measure prefill and decode speed");

}  // namespace
}  // namespace engine::cli
