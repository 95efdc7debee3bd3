#include <engine/kit/plugin.hpp>

#include "plugins/cuda/discovery/start.hpp"
#include "plugins/cuda/execution/executor.hpp"

namespace engine::cuda {
namespace {

// Why no kernel runs a node, or nothing.
std::string find_obstacle(const kit::Model& model, const kit::Program& program, const kit::Node& node) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.reads_matrix(i)) continue;
    const std::string& encoding = model.constants[program.values[node.inputs[i]].constant].encoding;
    if (!find_format(encoding)) return "no kernel reads " + encoding + " weights";
  }
  const auto value = [&](size_t input) { return program.values[node.input(input)]; };
  const auto at_most = [](size_t found, size_t limit, const char* what) {
    return found <= limit
               ? ""
               : "the kernels take at most " + std::to_string(limit) + " " + what + ", not " + std::to_string(found);
  };
  if (const auto* attention = std::get_if<kit::op::Attention>(&node.op)) {
    const size_t width = std::max(value(0).width(), program.values[node.outputs[0]].width());
    return at_most(width / attention->heads, 1024, "elements in a head");
  }
  if (const auto* delta = std::get_if<kit::op::GatedDelta>(&node.op))
    return at_most(delta->key_size, 512, "elements in a key");
  if (std::holds_alternative<kit::op::CausalConv>(node.op)) return at_most(value(1).width(), 32, "taps");
  if (std::holds_alternative<kit::op::MoeRoute>(node.op))
    return at_most(value(0).width(), kernels::most_experts, "experts");
  if (std::holds_alternative<kit::op::MoeFfn>(node.op))
    return at_most(value(3).dimensions[0], kernels::most_experts, "experts");
  return {};
}

class Backend final : public kit::Backend {
 public:
  Backend(const kit::Host& host, std::unique_ptr<Gpu> gpu) : host_(host), gpu_(std::move(gpu)) {}

  ~Backend() override {
    try {
      gpu_->make_current();
    } catch (const kit::Error&) {  // NOLINT(bugprone-empty-catch): the modules went with the context
    }
  }

  kit::Verdict supports(const kit::Model& model, const kit::Program& program, const kit::Node& node) override {
    std::string obstacle = find_obstacle(model, program, node);
    return {obstacle.empty() ? kit::Support::native : kit::Support::no, std::move(obstacle)};
  }

  kit::Plan plan(const kit::Model& model, const kit::Limits& limits) override { return draw_up(model, limits)->plan(); }

  std::unique_ptr<kit::Executor> load(const kit::Model& model, const kit::Limits& limits,
                                      kit::Weights& weights) override {
    return load_executor(*gpu_, host_, modules_, draw_up(model, limits), weights);
  }

 private:
  std::unique_ptr<Blueprint> draw_up(const kit::Model& model, const kit::Limits& limits) const {
    if (model.pool_count > 0 && limits.page_size != kernels::page_tokens) {
      throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT, "a page holds " + std::to_string(kernels::page_tokens) +
                                                           " tokens here, not " + std::to_string(limits.page_size));
    }
    return std::make_unique<Blueprint>(model, limits, gpu_->target(), gpu_->has_blas());
  }

  kit::Host host_;
  std::unique_ptr<Gpu> gpu_;
  Modules modules_;
};

std::unique_ptr<kit::Backend> open(const kit::Host& host, const kit::Options& options, uint32_t device) {
  return std::make_unique<Backend>(host, start_gpu(host, options, device));
}

kit::Plugin describe() { return {ENGINE_VERSION, describe_options(), list_devices, open}; }

}  // namespace
}  // namespace engine::cuda

ENGINE_EXPORT_PLUGIN(engine::cuda::describe)
