#include <algorithm>
#include <bit>

#include "plugins/vulkan/operations/operations.hpp"

namespace engine::vulkan {

void record_causal_conv(const Frame& frame, const kit::Node& node, const kit::op::CausalConv& op) {
  const struct {
    uint32_t taps;
    kit::Function function;
  } settings{frame.width(node.input(1)), op.function};
  const struct {
    Address source, weight, bias, result, cache, slots, sequences;
    uint32_t sequence_count, channels;
  } parameters{frame.address(node.input(0)),        frame.address(node.input(1)),    frame.address(node.input(2)),
               frame.address(node.outputs[0]),      frame.cache(node.cache).address, frame.step + frame.layout.slots,
               frame.step + frame.layout.sequences, frame.shape.sequences,           frame.width(node.input(0))};
  const uint32_t threads = frame.threads(256);
  frame.dispatch(
      {"causal_conv", threads, settings}, parameters,
      {uint64_t{frame.shape.tokens} * divide_up(parameters.channels, threads), fetch_work * threads * settings.taps});
}

void record_gated_delta(const Frame& frame, const kit::Node& node, const kit::op::GatedDelta& op) {
  const uint32_t columns = frame.width(node.outputs[0]);
  // With 16 elements a lane, the arithmetic outweighs the shuffles.
  const uint32_t team = std::min(std::bit_ceil(divide_up(op.key_size, 16)), frame.target.subgroup);
  const struct {
    uint32_t heads, key_heads, key_size, value_size;
    Flag tiled;
    uint32_t team;
    Flag aligned;
  } settings{op.heads,
             op.key_heads,
             op.key_size,
             columns / op.heads,
             op.tiled,
             team,
             op.key_size % (4 * team) == 0 && columns % 4 == 0};
  const struct {
    Address source, gates, rates, biases, result, cache, slots, sequences;
    float scale, epsilon;
  } parameters{frame.address(node.input(0)),
               frame.address(node.input(1)),
               frame.address(node.input(2)),
               frame.address(node.input(3)),
               frame.address(node.outputs[0]),
               frame.cache(node.cache).address,
               frame.step + frame.layout.slots,
               frame.step + frame.layout.sequences,
               op.scale,
               op.epsilon};
  const uint32_t threads = frame.threads(128);
  const uint64_t tokens = divide_up(frame.shape.tokens, std::max(frame.shape.sequences, 1U));
  frame.dispatch({"gated_delta", threads, settings}, parameters,
                 {uint64_t{frame.shape.sequences} * divide_up(columns * team, threads),
                  fetch_work * tokens * op.key_size * threads / team});
}

}  // namespace engine::vulkan
