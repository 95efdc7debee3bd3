#include <engine/kit/plugin.hpp>

#include "plugins/cuda/discovery/start.hpp"
#include "plugins/cuda/execution/executor.hpp"

namespace engine::cuda {
namespace {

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
    if (std::holds_alternative<kit::op::Linear>(node.op) || std::holds_alternative<kit::op::Embed>(node.op)) {
      const kit::ValueId weight = node.input(std::holds_alternative<kit::op::Linear>(node.op) ? 1 : 0);
      const std::string& encoding = model.constants[program.values[weight].constant].encoding;
      if (!find_format(encoding)) return {kit::Support::no, "no kernel reads " + encoding + " weights"};
    }
    if (const auto* attention = std::get_if<kit::op::Attention>(&node.op)) {
      const size_t width = std::max(program.values[node.input(0)].width(), program.values[node.outputs[0]].width());
      if (width / attention->heads > largest_head_size) {
        return {kit::Support::no, "heads are larger than " + std::to_string(largest_head_size)};
      }
    }
    if (std::holds_alternative<kit::op::MoeRoute>(node.op) || std::holds_alternative<kit::op::MoeFfn>(node.op) ||
        std::holds_alternative<kit::op::CausalConv>(node.op) || std::holds_alternative<kit::op::GatedDelta>(node.op) ||
        std::holds_alternative<kit::op::Pool>(node.op)) {
      return {kit::Support::no, "there is no kernel for " + kit::name_of(node.op)};
    }
    return {kit::Support::native};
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
