#include <algorithm>
#include <engine/kit/plugin.hpp>

#include "plugins/vulkan/discovery/start.hpp"
#include "plugins/vulkan/execution/executor.hpp"
#include "plugins/vulkan/operations/operations.hpp"

namespace engine::vulkan {
namespace {

template <typename... Ops>
bool is_one_of(const kit::Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

bool has_shader(const kit::Op& op) {
  using namespace kit::op;
  return is_one_of<Embed, SelectRows, Linear, Matmul, RmsNorm, LayerNorm, Unary, Binary, Glu, Rope, Attention, Slice,
                   Concat, Reshape, Reduce, Softmax, Random, MoeRoute, MoeFfn, CausalConv, GatedDelta, Pool>(op);
}

size_t expert_count(const kit::Program& program, const kit::Node& node) {
  if (is_one_of<kit::op::MoeRoute>(node.op)) return program.values[node.input(0)].width();
  return is_one_of<kit::op::MoeFfn>(node.op) ? program.values[node.input(3)].dimensions[0] : 0;
}

class Backend final : public kit::Backend {
 public:
  Backend(const kit::Host& host, std::unique_ptr<Device> device) : gpu_(host, std::move(device)) {}

  kit::Verdict supports(const kit::Model& model, const kit::Program& program, const kit::Node& node) override {
    if (!has_shader(node.op)) return {kit::Support::no, "no shader runs " + kit::name_of(node.op)};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kit::none || program.values[node.inputs[i]].constant == kit::none) continue;
      const kit::Constant& constant = model.constants[program.values[node.inputs[i]].constant];
      if (node.reads_matrix(i) && !find_format(constant.encoding)) {
        return {kit::Support::no, "no shader reads " + constant.encoding + " weights"};
      }
      if (stored_bytes(constant, node.reads_matrix(i), constant.rows()) > target().largest_buffer) {
        return {kit::Support::no,
                constant.name + " is larger than the driver's largest buffer, " + mebibytes(target().largest_buffer)};
      }
    }
    if (const auto* attention = std::get_if<kit::op::Attention>(&node.op)) {
      const size_t width = std::max(program.values[node.input(0)].width(), program.values[node.outputs[0]].width());
      if (width / attention->heads > largest_head_size) {
        return {kit::Support::no, "heads are larger than " + std::to_string(largest_head_size)};
      }
    }
    if (const auto* delta = std::get_if<kit::op::GatedDelta>(&node.op);
        delta != nullptr && delta->key_size > largest_head_size) {
      return {kit::Support::no, "heads are larger than " + std::to_string(largest_head_size)};
    }
    if (expert_count(program, node) > most_experts) {
      return {kit::Support::no, "there are more than " + std::to_string(most_experts) + " experts"};
    }
    return {kit::Support::native};
  }

  kit::Plan plan(const kit::Model& model, const kit::Limits& limits) override { return draw_up(model, limits)->plan(); }

  std::unique_ptr<kit::Executor> load(const kit::Model& model, const kit::Limits& limits,
                                      kit::Weights& weights) override {
    return load_executor(gpu_, draw_up(model, limits), weights);
  }

 private:
  const Target& target() const { return gpu_.device->target(); }

  std::unique_ptr<Blueprint> draw_up(const kit::Model& model, const kit::Limits& limits) const {
    if (model.pool_count > 0 && (limits.page_size == 0 || limits.page_size % page_tokens != 0)) {
      throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT, "a page holds a multiple of " + std::to_string(page_tokens) +
                                                           " tokens here, not " + std::to_string(limits.page_size));
    }
    return std::make_unique<Blueprint>(model, limits, target());
  }

  Gpu gpu_;
};

std::unique_ptr<kit::Backend> open(const kit::Host& host, const kit::Options& options, uint32_t device) {
  return std::make_unique<Backend>(host, start_device(host, read_settings(options), device));
}

kit::Plugin describe() { return {ENGINE_VERSION, describe_options(), list_devices, open}; }

}  // namespace
}  // namespace engine::vulkan

ENGINE_EXPORT_PLUGIN(engine::vulkan::describe)
