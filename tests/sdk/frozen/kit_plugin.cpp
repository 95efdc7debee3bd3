// A plugin as it was written for the kit of 1.0. It computes softmax itself, and wraps the reference executor as a
// plugin with its own would implement it.
#include <algorithm>
#include <cmath>
#include <engine/kit/plugin.hpp>
#include <engine/kit/reference.hpp>
#include <engine/kit/scratch.hpp>

namespace {

using namespace engine::kit;

class WrappingExecutor final : public Executor {
 public:
  explicit WrappingExecutor(std::unique_ptr<Executor> inner) : inner_(std::move(inner)) {}

  void reserve_state(const StateSize& size) override { inner_->reserve_state(size); }
  void submit(const Step& step) override { inner_->submit(step); }
  std::vector<Sample> wait(Span<const Span<std::byte>> outputs) override { return inner_->wait(outputs); }
  bool can_sample(const SamplingRow& row) const override { return row.mask.empty(); }
  bool start_timing() override { return inner_->start_timing(); }
  std::vector<Timing> stop_timing() override { return inner_->stop_timing(); }

 private:
  std::unique_ptr<Executor> inner_;
};

class FrozenBackend final : public ReferenceBackend {
 public:
  explicit FrozenBackend(const Host& host) : host_(host) {}

  Verdict supports(const Model& model, const Program& program, const Node& node) override {
    if (std::holds_alternative<op::Softmax>(node.op)) return {Support::native};
    return ReferenceBackend::supports(model, program, node);
  }

  Plan plan(const Model& model, const Limits& limits) override {
    Plan plan = ReferenceBackend::plan(model, limits);
    for (const Program& program : model.programs) {
      plan.driver_bytes += plan_scratch(program, fuse(program), limits.counts, 64).bytes;
    }
    return plan;
  }

  std::unique_ptr<Executor> load(const Model& model, const Limits& limits, Weights& weights) override {
    host_.progress("loading", 0, 1);
    return std::make_unique<WrappingExecutor>(ReferenceBackend::load(model, limits, weights));
  }

  bool samples() const override { return true; }

  bool run(const Call& call) override {
    if (!std::holds_alternative<op::Softmax>(call.node.op)) return false;
    const Tensor x = call.input(0);
    for (size_t row = 0; row < x.rows; ++row) {
      float* out = call.output.row(row);
      const float largest = *std::max_element(x.row(row), x.row(row) + x.width);
      double sum = 0;
      for (size_t i = 0; i < x.width; ++i) sum += out[i] = std::exp(x.row(row)[i] - largest);
      for (size_t i = 0; i < x.width; ++i) out[i] = static_cast<float>(out[i] / sum);
    }
    return true;
  }

 private:
  Host host_;
};

void list_devices(const Host& /*host*/, const Options& /*options*/, Findings& findings) {
  Device& device = findings.devices.emplace_back();
  device.kind = DeviceKind::cpu;
  device.name = "Frozen";
  device.capabilities.push_back({"softmax", "native"});
}

std::unique_ptr<Backend> open_device(const Host& host, const Options& /*options*/, uint32_t device) {
  if (device != 0) throw Error(ENGINE_REASON_INVALID_ARGUMENT, "the only device is number 0");
  return std::make_unique<FrozenBackend>(host);
}

Plugin describe_plugin() { return {"1.0", {{"unused", "It changes nothing"}}, list_devices, open_device}; }

}  // namespace

ENGINE_EXPORT_PLUGIN(describe_plugin)
