// The groups of nodes that fast backends run as one. A value inside a group is never stored, so a pattern is taken only
// if nothing else reads that value and it is no output of the program.
#pragma once

#include <engine/kit/model.hpp>
#include <optional>
#include <variant>
#include <vector>

namespace engine::kit {

/// An rms_norm or, if centred, a layer_norm.
struct Norm {
  bool centred = false;
  float epsilon = 0;
  ValueId weight = none;
  ValueId bias = none;
};

struct Product {
  ValueId weight = none;
  ValueId bias = none;
  ValueId output = none;  ///< stored only with Finish::store
};

enum class Finish {
  store,     ///< up to three products, each to its own output
  activate,  ///< output = function(products[0])
  gate,      ///< output = function(products[0]) * products[1]
  add,       ///< output = residual + products[0]
  multiply,  ///< output = function(products[0]) * the columns of factor from factor_begin on; see Patterns
};

/// Linears that read the same input, with the norm of whole rows before them and what follows them. Every linear is in
/// one. The products' weights may differ in encoding. Several projections may each repeat the same norm.
struct Projection {
  ValueId input = none;
  std::optional<Norm> norm;
  std::vector<Product> products;
  Finish finish = Finish::store;
  Function function = Function::identity;
  ValueId residual = none;
  ValueId output = none;
  bool exact = false;
  ValueId factor = none;
  uint32_t factor_begin = 0;
};

/// A rope over heads of the attention's key size.
struct Rotation {
  op::Rope op;
  ValueId positions = none;
  ValueId frequencies = none;
};

/// What happens to the query or the key before attention: an rms_norm of each head, then a rope.
struct HeadInput {
  ValueId input = none;
  std::optional<Norm> norm;
  std::optional<Rotation> rotation;
};

/// Every attention is in one.
struct AttentionBlock {
  op::Attention op;
  HeadInput query;
  HeadInput key;  ///< its input is `none` if the block only reads its cache
  ValueId value = none;
  ValueId sinks = none;
  ValueId output = none;
  uint32_t cache = none;
  uint32_t key_size = 0;
  uint32_t value_size = 0;
  bool exact = false;
  std::optional<Norm> value_norm = {};  ///< an rms_norm of each head of the value; see Patterns
};

/// An rms_norm and what follows it: output = scale * (residual + function(gate) * norm(input)).
struct NormBlock {
  ValueId input = none;
  Norm norm;
  uint32_t group_size = 0;  ///< never 0
  ValueId gate = none;      ///< this and the residual are optional, and have the input's shape
  Function function = Function::identity;
  ValueId residual = none;
  float scale = 1;
  ValueId output = none;
  bool exact = false;
};

struct Routing {
  op::MoeRoute op;
  ValueId logits = none;
  ValueId scales = none;
};

/// A moe_ffn with the rms_norm of whole rows and the moe_route before it, and the residual that it is added to.
struct ExpertBlock {
  op::MoeFfn op;
  ValueId input = none;
  std::optional<Norm> norm;
  std::optional<Routing> routing;
  ValueId ids = none;  ///< these two are `none` if the block does its own routing
  ValueId weights = none;
  uint32_t top_k = 0;
  Product gate, up, down;  ///< with no outputs
  ValueId residual = none;
  ValueId output = none;
  bool exact = false;
};

/// The further groups that a backend can run. Without them it gets their nodes one by one.
struct Patterns {
  bool norm_blocks = false;    ///< Gemma's norms before a residual, and the gated norm after gated_delta
  bool expert_blocks = false;  ///< every moe_ffn is then in one
  bool value_norms = false;    ///< AttentionBlock::value_norm, for Gemma 4
  bool factors = false;        ///< Finish::multiply, for gated attention and per-layer embeddings
};

struct Task {
  std::variant<Node, Projection, AttentionBlock, NormBlock, ExpertBlock> work;
  std::vector<ValueId> reads;  ///< constants too
  std::vector<ValueId> writes;
};

/// The program as tasks in an order that can run.
std::vector<Task> fuse(const Program& program, const Patterns& patterns = {});

/// The program as one task a node, each holding that Node.
std::vector<Task> unfused(const Program& program);

/// Its name in a profile, the same in every layer: "rms_norm+linear q4_k 4096x6144", "attention", "moe_ffn q4_k".
std::string describe(const Model& model, const Program& program, const Task& task);

/// The stored bytes of constants that one run on that many rows reads: of an embed only the rows that it looks up, and
/// of a moe_ffn min(experts, rows * top_k) experts.
uint64_t weight_bytes(const Model& model, const Program& program, const Task& task, size_t rows);

}  // namespace engine::kit
