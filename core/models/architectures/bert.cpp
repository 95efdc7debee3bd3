// BERT: an encoder with its norms after the residuals. It gives embeddings or, with a classifier, a pair's score.
#include "core/base/error.hpp"
#include "core/models/network.hpp"

namespace engine::models {
namespace {

Value score(Network& network, Value x, const Weight& pooler) {
  const Weight classifier = network.table("cls.output", network.config().width);
  const std::string path = network.settings().files().path().string();
  if (classifier.shape[0] != 1)
    bad_input("{} classifies into {} labels; only a reranker, with one, is supported", path, classifier.shape[0]);
  if (!network.has(pooler)) {
    bad_input(
        "{} has a classifier but not the pooler before it, which llama.cpp's converter drops. Use the Hugging Face "
        "folder.",
        path);
  }
  network.set_task(Task::rerank);
  return linear(activate(linear(pool(x, kit::Pooling::first), pooler), kit::Function::tanh), classifier);
}

}  // namespace

Value bert(Network& network) {
  const Configuration& config = network.config();
  auto x = embed(network.token_table(), network.tokens());
  x = x + embed(network.table("token_types", config.width), network.token_types());
  x = x + embed(network.position_table(), network.positions());
  x = layer_norm(x, {"token_embd_norm", 0, {config.width}});
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const LayerWeights w = network.layer(layer);

    auto q = linear(x, w.query);
    auto k = linear(x, w.key);
    x = x + linear(attention(q, k, linear(x, w.value), layer), w.output);
    x = layer_norm(x, {"blk.#.attn_output_norm", layer, {config.width}});

    x = x + linear(activate(linear(x, w.dense.up), config.activation), w.dense.down);
    x = layer_norm(x, {"blk.#.layer_output_norm", layer, {config.width}});
  }
  const Weight pooler = {"cls", 0, {config.width, config.width}};
  if (network.has({"cls.output"})) return score(network, x, pooler);
  network.skip(pooler);
  network.set_task(Task::embed);
  return pool(x, config.pooling.value_or(kit::Pooling::mean));
}

}  // namespace engine::models
