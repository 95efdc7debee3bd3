// A plugin made of the kit alone. The option `fault` plants one mistake in it.
#include <algorithm>
#include <cmath>
#include <engine/kit/plugin.hpp>
#include <engine/kit/reference.hpp>

namespace {

using namespace engine::kit;

// Spoils what passes between the glue and the reference executor.
class PlantedExecutor final : public Executor {
 public:
  PlantedExecutor(std::unique_ptr<Executor> inner, std::string fault)
      : inner_(std::move(inner)), fault_(std::move(fault)) {}

  void reserve_state(const StateSize& size) override { inner_->reserve_state(size); }
  bool can_sample(const SamplingRow& row) const override { return inner_->can_sample(row); }

  void submit(const Step& given) override {
    if (fault_ == "lost-device") throw Error(ENGINE_REASON_DEVICE_LOST, "the device fell off the bus");
    Step step = given;
    if (fault_ == "reversed-copies") std::reverse(step.copies.begin(), step.copies.end());
    if (fault_ == "no-top-p" && step.sampling) {
      for (SamplingRow& row : step.sampling->rows) row.top_p = 1;
    }
    if (fault_ == "lost-source") {
      for (Sequence& sequence : step.sequences) sequence.source_slot = none;
    }
    inner_->submit(step);
  }

  std::vector<Sample> wait(Span<const Span<std::byte>> outputs) override {
    std::vector<Sample> samples = inner_->wait(outputs);
    if (fault_ == "overrun") *outputs[0].end() = std::byte{0};
    return samples;
  }

 private:
  std::unique_ptr<Executor> inner_;
  std::string fault_;
};

// The coarsest rounding that a plugin may do: 8 bits in blocks of 256, and then bf16.
std::vector<float> rounded_activations(const Tensor& x) {
  std::vector<float> rounded(x.floats(), x.floats() + x.rows * x.width);
  for (size_t row = 0; row < x.rows; ++row) {
    for (size_t first = 0; first < x.width; first += 256) {
      const Span<float> block(&rounded[row * x.width + first], std::min<size_t>(256, x.width - first));
      float step = 1e-30F;
      for (const float number : block) step = std::max(step, std::fabs(number) / 127);
      for (float& number : block) number = from_bf16(to_bf16(std::round(number / step) * step));
    }
  }
  return rounded;
}

void round_to_f16(const Tensor& x) {
  for (float& number : Span<float>(x.floats(), x.rows * x.width)) number = from_f16(to_f16(number));
}

class PlantedBackend final : public ReferenceBackend {
 public:
  explicit PlantedBackend(std::string fault) : fault_(std::move(fault)) {}

  Verdict supports(const Model& model, const Program& program, const Node& node) override {
    if (fault_ == "no-softmax" && std::holds_alternative<op::Softmax>(node.op)) return {Support::no, "not written"};
    return ReferenceBackend::supports(model, program, node);
  }

  std::unique_ptr<Executor> load(const Model& given, const Limits& limits, Weights& weights) override {
    caches_ = given.caches;
    Model model = given;
    for (Node& node : model.programs[0].nodes) {
      auto* unary = std::get_if<op::Unary>(&node.op);
      auto* attention = std::get_if<op::Attention>(&node.op);
      if (fault_ == "wrong-op" && unary != nullptr && unary->function == Function::gelu) {
        unary->function = Function::gelu_tanh;
      }
      if (fault_ == "short-window" && attention != nullptr && attention->window > 1) --attention->window;
      auto* delta = std::get_if<op::GatedDelta>(&node.op);
      auto* experts = std::get_if<op::MoeFfn>(&node.op);
      auto* route = std::get_if<op::MoeRoute>(&node.op);
      if (fault_ == "untiled" && delta != nullptr) delta->tiled = false;
      if (fault_ == "wrong-scale" && delta != nullptr) delta->scale *= 1.01F;
      if (fault_ == "no-limit" && experts != nullptr) experts->limit = 0;
      if (fault_ == "not-normalised" && route != nullptr) route->normalise = false;
    }
    return std::make_unique<PlantedExecutor>(ReferenceBackend::load(model, limits, weights), fault_);
  }

  bool run(const Call& call) override {
    if (fault_ == "rounding" && !call.node.exact) {
      if (std::holds_alternative<op::Attention>(call.node.op)) round_attention(call);
      if (std::holds_alternative<op::CausalConv>(call.node.op) ||
          std::holds_alternative<op::GatedDelta>(call.node.op)) {
        round_to_f16(call.inputs[0]);
      }
      if (std::holds_alternative<op::MoeFfn>(call.node.op)) {
        std::vector<float> activations = rounded_activations(call.inputs[0]);
        Call rounded = call;
        rounded.inputs[0].data = activations.data();
        run_reference(rounded);
        return true;
      }
    }
    if (fault_.empty() || !std::holds_alternative<op::Linear>(call.node.op)) return false;
    run_linear(call);
    return true;
  }

  bool samples() const override { return true; }

 private:
  void round_attention(const Call& call) const {
    for (size_t input = 0; input < 3; ++input) round_to_f16(call.input(input));
    if (call.node.cache == none || caches_[call.node.cache].element != "q8") return;
    for (Tensor heads : {call.input(1), call.input(2)}) {
      heads.rows *= caches_[call.node.cache].heads;
      heads.width /= caches_[call.node.cache].heads;
      std::copy_n(rounded_activations(heads).begin(), heads.rows * heads.width, heads.floats());
    }
  }

  void run_linear(Call call) const {
    Tensor& weight = call.inputs[1];
    std::vector<float> weights(weight.rows * weight.width);
    weight.decode(0, weight.rows, weights.data());
    weight = {weight.value, weight.rows, weight.width, weights.data()};
    std::vector<float> activations;
    if ((fault_ == "rounding" && !call.node.exact) || fault_ == "inexact") {
      activations = rounded_activations(call.inputs[0]);
      call.inputs[0].data = activations.data();
      for (float& number : weights) number = from_bf16(to_bf16(number));
    }
    if (fault_ == "wrong-weight") weights.back() = weights.front();
    if (fault_ == "wrong-scale") {
      for (float& number : weights) number *= 1.03F;
    }
    run_reference(call);
  }

  std::string fault_;
  std::vector<Cache> caches_;
};

Plugin describe_plugin() {
  Plugin plugin = {"1.0", {{"fault", "The mistake to make"}}};
  plugin.list_devices = [](const Host&, const Options&, Findings& findings) {
    findings.devices.emplace_back().name = "Reference";
  };
  plugin.open = [](const Host&, const Options& options, uint32_t) -> std::unique_ptr<Backend> {
    return std::make_unique<PlantedBackend>(options.count("fault") != 0 ? options.at("fault") : "");
  };
  return plugin;
}

}  // namespace

ENGINE_EXPORT_PLUGIN(describe_plugin)
