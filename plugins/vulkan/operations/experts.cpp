// Routing stays on the device. A few rows read each chosen expert for themselves; more are sorted by expert first, so
// that an expert's weights are read once for a tile of its rows.
#include <algorithm>

#include "plugins/vulkan/operations/operations.hpp"
#include "plugins/vulkan/operations/products.hpp"

namespace engine::vulkan {
namespace {

constexpr uint32_t most_tile_tokens = 128;

struct Experts {
  Experts(const Setup& setup, const kit::ExpertBlock& block)
      : count(setup.program.values[block.gate.weight].dimensions[0]),
        choices(setup.rows(block.input) * block.top_k),
        inward{.rows = setup.rows(block.input),
               .columns = setup.width(block.input),
               .norm = block.norm,
               .exact = block.exact,
               .finish = kit::Finish::gate,
               .activation = block.op},
        outward{.rows = choices, .columns = setup.width(block.down.weight), .exact = block.exact} {
    ids = arena.take(uint64_t{4} * choices);
    weights = arena.take(uint64_t{4} * choices);
    places = arena.take(uint64_t{8} * place_count(most_tile_tokens));
    hidden = arena.take(uint64_t{4} * choices * outward.columns);
    products = arena.take(uint64_t{4} * choices * setup.width(block.output));
    rest = arena.take(std::max(workspace_bytes(setup.target, inward), workspace_bytes(setup.target, outward)));
  }

  // Each expert that has rows may leave all but one place of a tile empty.
  uint32_t place_count(uint32_t tile_tokens) const {
    return round_up(choices + std::min(count, choices) * (tile_tokens - 1), tile_tokens);
  }

  uint32_t count;
  uint32_t choices;
  Products inward;
  Products outward;
  Arena arena;  // the workspace
  uint64_t ids, weights, places, hidden, products, rest;
};

Routes sort_choices(const Frame& frame, const Experts& experts, Routes routes) {
  routes.tile_tokens = expert_tile_tokens(frame.target, experts.inward.exact, experts.choices / experts.count);
  routes.count = experts.place_count(routes.tile_tokens);
  const struct {
    Address ids, places;
    uint32_t choices, place_count, tile_tokens;
  } parameters{routes.address, frame.workspace + experts.places, experts.choices, routes.count, routes.tile_tokens};
  frame.dispatch({"sort_choices", frame.threads(1024), experts.count}, parameters, {1, fetch_work * routes.count});
  routes.address = parameters.places;
  return routes;
}

}  // namespace

void record_routing(const Frame& frame, const kit::Routing& routing, Address ids, Address weights) {
  const struct {
    uint32_t experts, top_k;
    Flag normalise;
  } settings{frame.width(routing.logits), routing.op.top_k, routing.op.normalise};
  const std::array parameters{frame.address(routing.logits), frame.address(routing.scales), ids, weights};
  frame.dispatch({"route", frame.threads(settings.experts), settings}, parameters,
                 {frame.rows(routing.logits), uint64_t{settings.experts} * settings.experts});
}

uint64_t workspace_bytes(const Setup& setup, const kit::ExpertBlock& block) {
  return Experts(setup, block).arena.bytes();
}

void record(const Frame& frame, const kit::ExpertBlock& block) {
  Experts experts(frame, block);
  if (experts.choices == 0) return;
  const Address ids = block.routing ? frame.workspace + experts.ids : frame.address(block.ids);
  const Address weights = block.routing ? frame.workspace + experts.weights : frame.address(block.weights);
  if (block.routing) record_routing(frame, *block.routing, ids, weights);

  Routes routes{ids, experts.choices, block.top_k, experts.count};
  if (experts.inward.rows > most_vector_rows && experts.choices > 2 * experts.count) {
    routes = sort_choices(frame, experts, routes);
  }
  const auto item = [&](const kit::Product& product, uint64_t result) {
    return Products::Item{frame.matrix(product.weight), frame.address(product.bias), frame.workspace + result};
  };
  experts.inward.input = frame.address(block.input);
  experts.inward.items = {item(block.gate, experts.hidden), item(block.up, experts.hidden)};
  experts.inward.routes = routes;
  record(frame, experts.inward, frame.workspace + experts.rest);
  routes.row_uses = 1;
  experts.outward.input = frame.workspace + experts.hidden;
  experts.outward.items = {item(block.down, experts.products)};
  experts.outward.routes = routes;
  record(frame, experts.outward, frame.workspace + experts.rest);

  const uint32_t width = frame.width(block.output);
  const struct {
    Address products, ids, weights, residual, result;
    uint32_t count, width;
  } parameters{
      frame.workspace + experts.products, ids,  weights, frame.address(block.residual), frame.address(block.output),
      experts.inward.rows * width,        width};
  const uint32_t threads = frame.threads(128);
  frame.dispatch({"mix_experts", threads, std::array{experts.count, block.top_k}}, parameters,
                 {divide_up(parameters.count, threads), fetch_work * threads * block.top_k});
}

}  // namespace engine::vulkan
