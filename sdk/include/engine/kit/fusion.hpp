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
};

/// Linears that read the same input, with the norm of whole rows before them and what follows them. Every linear is in
/// one. The products' weights may differ in encoding.
struct Projection {
  ValueId input = none;
  std::optional<Norm> norm;
  std::vector<Product> products;
  Finish finish = Finish::store;
  Function function = Function::identity;
  ValueId residual = none;
  ValueId output = none;
  bool exact = false;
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
};

struct Task {
  std::variant<Node, Projection, AttentionBlock> work;
  std::vector<ValueId> reads;  ///< constants too
  std::vector<ValueId> writes;
};

/// The program as tasks in an order that can run.
std::vector<Task> fuse(const Program& program);

/// The program as one task a node, each holding that Node.
std::vector<Task> unfused(const Program& program);

}  // namespace engine::kit
