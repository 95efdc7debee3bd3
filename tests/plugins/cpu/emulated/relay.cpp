// A plugin that hands its work to the CPU plugin in another process, such as one under an emulator. Conformance's
// references, which take nine tenths of its time, then run at full speed.
#include <signal.h>
#include <unistd.h>

#include <deque>
#include <engine/kit/encodings.hpp>
#include <engine/kit/plugin.hpp>

#include "channel.hpp"

namespace engine::emulated {
namespace {

/// The process, which ends when its input does.
class Worker {
 public:
  explicit Worker(const kit::Options& options) {
    const auto command = options.find("worker");
    if (command == options.end()) throw kit::Error(ENGINE_REASON_INVALID_OPTION, "the option `worker` is needed");
    signal(SIGPIPE, SIG_IGN);
    int ends[2];
    if (pipe(ends) != 0) throw std::runtime_error("cannot make a pipe");
    // NOLINTNEXTLINE(bugprone-command-processor): the option is a shell command
    requests_ = popen(("exec " + command->second + " " + std::to_string(ends[1])).c_str(), "we");
    close(ends[1]);
    answers_ = fdopen(ends[0], "r");
    if (requests_ == nullptr || answers_ == nullptr) throw std::runtime_error("cannot start " + command->second);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    pclose(requests_);
    std::fclose(answers_);
  }

  /// Returns where to read the answer, or throws the worker's error.
  Channel<true> ask(Request request, const auto&... arguments) {
    Channel<false>{requests_}(request, arguments...);
    std::fflush(requests_);
    Channel<true> answer(answers_);
    const auto reason = answer.next<std::string>();
    if (!reason.empty()) throw kit::Error(reason, answer.next<std::string>());
    return answer;
  }

 private:
  std::FILE* requests_;
  std::FILE* answers_;
};

class Executor : public kit::Executor {
 public:
  explicit Executor(Worker& worker) : worker_(worker) {}

  void reserve_state(const kit::StateSize& size) override { worker_.ask(Request::reserve_state, size); }
  void submit(const kit::Step& step) override { queue_.push_back(step); }

  std::vector<kit::Sample> wait(kit::Span<const kit::Span<std::byte>> outputs) override {
    const kit::Step step = std::move(queue_.front());
    queue_.pop_front();
    std::vector<size_t> sizes(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) sizes[i] = outputs[i].size();
    const auto results = worker_.ask(Request::run, step, sizes).next<std::vector<kit::Bytes>>();
    for (size_t i = 0; i < outputs.size(); ++i) std::copy(results[i].begin(), results[i].end(), outputs[i].data());
    return {};
  }

 private:
  Worker& worker_;
  std::deque<kit::Step> queue_;
};

class Backend : public kit::Backend {
 public:
  Backend(const kit::Host& host, const kit::Options& options) : host_(host), worker_(options) {}

  kit::Verdict supports(const kit::Model& model, const kit::Program& program, const kit::Node& node) override {
    const size_t program_index = &program - model.programs.data();
    const size_t node_index = &node - program.nodes.data();
    kit::Verdict verdict;
    worker_.ask(Request::supports, model, program_index, node_index)(verdict.support, verdict.why_not);
    return verdict;
  }

  kit::Plan plan(const kit::Model& model, const kit::Limits& limits) override {
    kit::Plan plan;
    worker_.ask(Request::plan, model, limits)(plan.weight_bytes, plan.scratch_bytes, plan.slot_bytes, plan.page_bytes);
    return plan;
  }

  std::unique_ptr<kit::Executor> load(const kit::Model& model, const kit::Limits& limits,
                                      kit::Weights& weights) override {
    std::vector<kit::Bytes> stored;
    for (uint32_t index = 0; index < model.constants.size(); ++index) {
      host_.progress("sending weights", index, model.constants.size());
      const kit::Constant& constant = model.constants[index];
      const kit::HeldRows rows(weights, {index, 0, constant.rows()});
      const size_t bytes = constant.rows() * kit::find_encoding(constant.encoding)->row_bytes(constant.width());
      stored.emplace_back(rows.data(), rows.data() + bytes);
    }
    worker_.ask(Request::load, model, limits, stored);
    return std::make_unique<Executor>(worker_);
  }

 private:
  kit::Host host_;
  Worker worker_;
};

/// The device is named for the tier that the worker chose.
void list_devices(const kit::Host& /*host*/, const kit::Options& options, kit::Findings& findings) {
  kit::Device& device = findings.devices.emplace_back();
  Worker(options).ask(Request::describe)(device.name, device.page_sizes, device.step_tokens);
}

std::unique_ptr<kit::Backend> open(const kit::Host& host, const kit::Options& options, uint32_t device) {
  if (device != 0) throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT, "there is only device 0");
  return std::make_unique<Backend>(host, options);
}

kit::Plugin describe() { return {"1", {{"worker", "The shell command that starts cpu_worker"}}, list_devices, open}; }

}  // namespace
}  // namespace engine::emulated

ENGINE_EXPORT_PLUGIN(engine::emulated::describe)
