// The CPU plugin as a program that serves relay.cpp. It reads standard input, and answers on the descriptor in its
// argument. It needs nothing but the kit, so a bare cross compiler can build it.
#include <engine/kit/client.hpp>
#include <engine/kit/encodings.hpp>

#include "channel.hpp"

namespace engine::emulated {
namespace {

constexpr EngineHost host = {
    .size = sizeof(EngineHost),
    .cache_folder = "",
    .data_folder = "",
    .log = [](void* /*self*/, int32_t /*level*/, const char* /*message*/) {},
    .announce = [](void* /*self*/, const char* /*call*/, uint32_t /*seconds*/) {},
    .progress = [](void* /*self*/, const char* /*stage*/, uint64_t /*done*/, uint64_t /*total*/) { return 0; },
};

struct StoredWeights : kit::Weights {
  const std::byte* acquire(const kit::RowRange& rows, bool as_f32) override {
    const kit::Constant& constant = model.constants[rows.constant];
    const kit::Encoding& encoding = *kit::find_encoding(constant.encoding);
    const std::byte* first = stored[rows.constant].data() + rows.first * encoding.row_bytes(constant.width());
    if (!as_f32) return first;
    // The CPU plugin asks for f32 on one thread, a constant at a time.
    decoded.resize(rows.count * constant.width());
    encoding.decode(first, decoded.size() / encoding.block_size, decoded.data());
    return reinterpret_cast<const std::byte*>(decoded.data());
  }
  void release(const kit::RowRange& /*rows*/, const std::byte* /*data*/) noexcept override {}

  kit::Model model;
  std::vector<kit::Bytes> stored;
  std::vector<float> decoded;
};

class Server {
 public:
  explicit Server(std::FILE* answers) : answers_(answers) {}

  void serve() {
    for (int first = 0; (first = std::getchar()) != EOF;) {
      std::ungetc(first, stdin);
      try {
        handle(in_.next<Request>());
      } catch (const kit::Error& error) {
        Channel<false>{answers_}(error.problem().reason, error.problem().message);
      }
      std::fflush(answers_);
    }
  }

 private:
  void answer(const auto&... results) { Channel<false>{answers_}(std::string(), results...); }

  void handle(Request request) {
    if (request == Request::describe) return describe();
    if (request == Request::run) return run();
    if (request == Request::reserve_state) {
      executor_->reserve_state(in_.next<kit::StateSize>());
      return answer();
    }
    const auto model = in_.next<kit::Model>();
    if (request == Request::supports) {
      const kit::Program& program = model.programs.at(in_.next<size_t>());
      const auto verdict = client_.open(host, {}, 0)->supports(model, program, program.nodes.at(in_.next<size_t>()));
      return answer(verdict.support, verdict.why_not);
    }
    const auto limits = in_.next<kit::Limits>();
    if (request == Request::plan) {
      const kit::Plan plan = client_.open(host, {}, 0)->plan(model, limits);
      return answer(plan.weight_bytes, plan.scratch_bytes, plan.slot_bytes, plan.page_bytes);
    }
    executor_.reset();
    weights_.model = model;
    in_(weights_.stored);
    backend_ = client_.open(host, {}, 0);
    executor_ = backend_->load(model, limits, weights_);
    answer();
  }

  void describe() {
    kit::Findings findings;
    client_.list_devices(host, {}, findings);
    const kit::Device& device = findings.devices.at(0);
    answer("tier " + device.capabilities.at(0).value, device.page_sizes, device.step_tokens);
  }

  void run() {
    const auto step = in_.next<kit::Step>();
    const auto sizes = in_.next<std::vector<size_t>>();
    std::vector<kit::Bytes> results(sizes.begin(), sizes.end());
    const std::vector<kit::Span<std::byte>> outputs(results.begin(), results.end());
    executor_->submit(step);
    executor_->wait(outputs);
    answer(results);
  }

  Channel<true> in_{stdin};
  std::FILE* answers_;
  kit::Client client_{engine_plugin_entry(ENGINE_PLUGIN_ABI_MAJOR, ENGINE_PLUGIN_ABI_MINOR)};
  StoredWeights weights_;
  std::unique_ptr<kit::Backend> backend_;
  std::unique_ptr<kit::Executor> executor_;
};

}  // namespace
}  // namespace engine::emulated

int main(int count, char** words) {
  std::FILE* answers = count == 2 ? fdopen(std::stoi(words[1]), "w") : nullptr;
  if (answers == nullptr) {
    std::fputs("cpu_worker is for scripts/check-cpu-emulated to start.\n", stderr);
    return 2;
  }
  engine::emulated::Server(answers).serve();
}
