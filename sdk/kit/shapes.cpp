// What each op asks of its operands, and the shape that it gives. The builder and validation share these rules.
#include "shapes.hpp"

#include <algorithm>
#include <engine/kit/attributes.hpp>

#include "require.hpp"

namespace engine::kit {
namespace {

// Leaves room to multiply by a step's tokens without overflow.
constexpr int64_t most_elements = int64_t{1} << 38;

Value like(const Value& value) { return {Type::f32, value.axis, value.dimensions}; }

Value with_width(const Value& value, size_t width) {
  require(!value.dimensions.empty(), "an operand has no last dimension");
  Value result = like(value);
  result.dimensions.back() = static_cast<int64_t>(width);
  return result;
}

bool is_list(const Value& value) { return value.dimensions.size() == (value.axis == Axis::fixed ? 1U : 0U); }

// A row for each element of a list.
Value rows_for(const Value& list, size_t width) {
  Value result = like(list);
  result.dimensions.push_back(static_cast<int64_t>(width));
  return result;
}

class Rules {
 public:
  Rules(const Model& model, const Program& program, const Node& node, const std::vector<int64_t>& asked)
      : model_(model), program_(program), node_(node), asked_(asked) {}

  Value operator()(const op::Unknown& /*op*/) const { refuse("the op is unknown"); }

  Value operator()(const op::Embed& /*op*/) const {
    takes(2);
    require(is_list(operand(1, Type::i32)), "the ids must be a list");
    return rows_for(operand(1, Type::i32), constant(0, 2).width());
  }

  Value operator()(const op::SelectRows& /*op*/) const {
    takes(1);
    return {Type::f32, Axis::wanted, token_rows(0).dimensions};
  }

  Value operator()(const op::Linear& /*op*/) const {
    takes(3);
    const Value& weight = constant(1, 2);
    require_equal("the input's width", operand(0).width(), weight.width());
    optional_vector(2, weight.dimensions[0]);
    return with_width(operand(0), weight.dimensions[0]);
  }

  Value operator()(const op::Matmul& op) const {
    takes(2);
    const Value& a = operand(0);
    const Value& b = operand(1);
    const size_t rank = b.dimensions.size();
    require(b.axis == Axis::fixed && rank >= 2, "b must be a matrix with no varying axis");
    require(rank == 2 || (a.axis == Axis::fixed && a.dimensions.size() == rank &&
                          std::equal(b.dimensions.begin(), b.dimensions.end() - 2, a.dimensions.begin())),
            "b's leading dimensions must be a's");
    require_equal("a's width", a.width(), b.dimensions[rank - (op.transpose_b ? 1 : 2)]);
    return with_width(a, b.dimensions[rank - (op.transpose_b ? 2 : 1)]);
  }

  Value operator()(const op::RmsNorm& op) const {
    takes(2);
    require(op.epsilon >= 0, "epsilon must not be negative");
    optional_vector(1, part_of_row(op.group_size));
    return like(operand(0));
  }

  Value operator()(const op::LayerNorm& op) const {
    takes(3);
    require(op.epsilon >= 0, "epsilon must not be negative");
    optional_vector(1, operand(0).width());
    optional_vector(2, operand(0).width());
    return like(operand(0));
  }

  Value operator()(const op::Unary& /*op*/) const { return same_as_only_operand(); }
  Value operator()(const op::Softmax& /*op*/) const { return same_as_only_operand(); }

  Value operator()(const op::Binary& /*op*/) const {
    takes(2);
    const Value& a = operand(0);
    const Value& b = operand(1);
    const bool one_row = b.axis == Axis::fixed && b.dimensions.size() == 1 && b.width() == a.width();
    require(same_shape(a, b) || one_row || same_shape(with_width(a, 1), b),
            "b must have a's shape, or be one row or one column of it");
    return like(a);
  }

  Value operator()(const op::Glu& /*op*/) const {
    takes(2);
    require(same_shape(operand(0), operand(1)), "gate and up must have one shape");
    return like(operand(0));
  }

  Value operator()(const op::Rope& op) const {
    takes(3);
    const Value& positions = operand(1, Type::i32);
    require(is_list(positions) && same_shape(rows_for(positions, operand(0).width()), operand(0)),
            "there must be one position for each row");
    require_at_most("the number of frequencies", constant(2, 1).width(), part_of_row(op.head_size) / 2);
    return like(operand(0));
  }

  Value operator()(const op::Attention& op) const {
    takes(4);
    require(op.heads > 0 && op.kv_heads > 0 && op.heads % op.kv_heads == 0, "heads must be a multiple of kv_heads");
    require(op.soft_cap >= 0, "soft_cap must not be negative");
    require(token_rows(0).width() % op.heads == 0, "the query's width must be a multiple of heads");
    require(has(1) == has(2), "key and value must come together");
    require(has(1) || node_.cache != none, "with no cache there must be a key and a value");
    optional_vector(3, op.heads);
    const size_t key_size = operand(0).width() / op.heads;
    size_t value_size = has(2) ? operand(2).width() / op.kv_heads : 0;
    if (node_.cache != none) {
      const Cache& cache = model_.caches[node_.cache];
      require(cache.kind == CacheKind::paged, "the cache must be paged");
      require_equal("the cache's number of heads", cache.heads, op.kv_heads);
      require_equal("the cache's key size", cache.key_size, key_size);
      value_size = cache.value_size;
    }
    if (has(1)) {
      require_equal("the key's width", token_rows(1).width(), op.kv_heads * key_size);
      require_equal("the value's width", token_rows(2).width(), op.kv_heads * value_size);
    }
    return with_width(operand(0), op.heads * value_size);
  }

  Value operator()(const op::Slice& op) const {
    takes(1);
    require(!asked_.empty(), "the output's dimensions must be given");
    require_at_most("the end of the slice", op.begin + asked_.back(), operand(0).width());
    return with_width(operand(0), asked_.back());
  }

  Value operator()(const op::Concat& /*op*/) const {
    takes(2);
    require(same_shape(with_width(operand(0), 1), with_width(operand(1), 1)), "a and b may differ only in width");
    return with_width(operand(0), operand(0).width() + operand(1).width());
  }

  Value operator()(const op::Reshape& /*op*/) const {
    takes(1);
    Value result = {Type::f32, operand(0).axis, asked_};
    require_equal("the output's number of elements", result.elements({1, 1, 1}), operand(0).elements({1, 1, 1}));
    return result;
  }

  Value operator()(const op::Reduce& /*op*/) const {
    takes(1);
    return with_width(operand(0), 1);
  }

  Value operator()(const op::Random& /*op*/) const {
    takes(0);
    return {Type::f32, Axis::fixed, asked_};
  }

  // The weights. The ids have their shape.
  Value operator()(const op::MoeRoute& op) const {
    takes(2);
    require(op.top_k > 0, "top_k must be positive");
    require_at_most("top_k", op.top_k, rows(0).width());
    optional_vector(1, operand(0).width());
    return with_width(operand(0), op.top_k);
  }

  Value operator()(const op::MoeFfn& op) const {
    takes(9);
    require(op.limit >= 0 && op.gate_scale > 0, "limit must not be negative, and gate_scale must be positive");
    const Value& ids = operand(1, Type::i32);
    require(same_shape(like(ids), with_width(rows(0), ids.width())) && same_shape(like(ids), operand(2)),
            "each row must have as many weights as ids");
    const std::vector<int64_t>& gate = constant(3, 3).dimensions;
    const int64_t outputs = constant(5, 3).dimensions[1];
    require_at_most("the number of ids in a row", ids.width(), gate[0]);
    require_equal("the input's width", operand(0).width(), gate[2]);
    constant_of(4, gate);
    constant_of(5, {gate[0], outputs, gate[1]});
    for (const size_t bias : {6, 7, 8}) {
      if (has(bias)) constant_of(bias, {gate[0], bias == 8 ? outputs : gate[1]});
    }
    return with_width(operand(0), outputs);
  }

  Value operator()(const op::CausalConv& /*op*/) const {
    takes(3);
    const size_t channels = token_rows(0).width();
    require_equal("the weight's number of rows", constant(1, 2).dimensions[0], channels);
    require(operand(1).width() > 1, "the weight must have at least two taps");
    optional_vector(2, channels);
    slot_cache(1, operand(1).width() - 1, channels);
    return like(operand(0));
  }

  Value operator()(const op::GatedDelta& op) const {
    takes(4);
    require(op.heads > 0 && op.key_heads > 0 && op.heads % op.key_heads == 0, "heads must be a multiple of key_heads");
    require(op.key_size > 0, "key_size must be positive");
    require(op.epsilon >= 0, "epsilon must not be negative");
    const size_t width = token_rows(0).width();
    const uint64_t keys = uint64_t{op.key_heads} * op.key_size;
    require(keys < width && 2 * keys < width && (width - 2 * keys) % op.heads == 0,
            "x must hold the queries, the keys and a value for each head");
    require_equal("the gates' width", token_rows(1).width(), uint64_t{2} * op.heads);
    constant_of(2, {op.heads});
    constant_of(3, {op.heads});
    slot_cache(op.heads, op.key_size, (width - 2 * keys) / op.heads);
    return with_width(operand(0), width - 2 * keys);
  }

  Value operator()(const op::Pool& /*op*/) const {
    takes(1);
    return {Type::f32, Axis::sequences, token_rows(0).dimensions};
  }

 private:
  bool has(size_t index) const { return node_.input(index) != none; }
  void takes(size_t most) const { require_at_most("the number of inputs", node_.inputs.size(), most); }

  const Value& operand(size_t index, Type type = Type::f32) const {
    if (!has(index)) refuse_operand(index, "is missing");
    const Value& value = program_.values[node_.inputs[index]];
    if (value.type != type) refuse_operand(index, type == Type::f32 ? "must be f32" : "must be i32");
    return value;
  }

  const Value& constant(size_t index, size_t rank) const {
    const Value& value = operand(index);
    if (value.constant == none || value.dimensions.size() != rank) {
      refuse_operand(index, rank == 1   ? "must be a constant vector"
                            : rank == 2 ? "must be a constant matrix"
                                        : "must be a constant stack of matrices");
    }
    return value;
  }

  void constant_of(size_t index, const std::vector<int64_t>& dimensions) const {
    if (constant(index, dimensions.size()).dimensions == dimensions) return;
    refuse("input " + std::to_string(index) + " must be " + describe({Type::f32, Axis::fixed, dimensions}));
  }

  void slot_cache(size_t heads, size_t row_count, size_t columns) const {
    require(node_.cache != none && model_.caches[node_.cache].kind == CacheKind::slot, "there must be a slot cache");
    const Cache& cache = model_.caches[node_.cache];
    require_equal("the cache's number of heads", cache.heads, heads);
    require_equal("the cache's number of rows", cache.key_size, row_count);
    require_equal("the cache's number of columns", cache.value_size, columns);
  }

  const Value& rows(size_t index) const {
    const Value& value = operand(index);
    if (value.dimensions.size() != (value.axis == Axis::fixed ? 2U : 1U)) refuse_operand(index, "must be [N, width]");
    return value;
  }

  const Value& token_rows(size_t index) const {
    const Value& value = operand(index);
    if (value.axis != Axis::tokens || value.dimensions.size() != 1) refuse_operand(index, "must be [tokens, width]");
    return value;
  }

  void optional_vector(size_t index, size_t length) const {
    if (has(index)) require_equal("a constant vector's length", constant(index, 1).width(), length);
  }

  size_t part_of_row(uint32_t size) const {
    require(size == 0 || operand(0).width() % size == 0, "a row must be a whole number of groups or heads");
    return size == 0 ? operand(0).width() : size;
  }

  Value same_as_only_operand() const {
    takes(1);
    return like(operand(0));
  }

  [[noreturn]] static void refuse_operand(size_t index, const char* fault) {
    refuse("input " + std::to_string(index) + " " + fault);
  }

  const Model& model_;
  const Program& program_;
  const Node& node_;
  const std::vector<int64_t>& asked_;
};

}  // namespace

void check_dimensions(const std::vector<int64_t>& dimensions) {
  require_at_most("a rank", dimensions.size(), ENGINE_MAX_RANK);
  int64_t room = most_elements;
  for (const int64_t dimension : dimensions) {
    require(dimension > 0, "a dimension must be positive");
    require(dimension <= room, "a tensor may hold at most 2^38 elements");
    room /= dimension;
  }
}

std::vector<Value> infer_outputs(const Model& model, const Program& program, const Node& node,
                                 const std::vector<int64_t>& dimensions) {
  for (const ValueId id : node.inputs) {
    if (id != none) require_below("a node's input", id, program.values.size());
  }
  try {
    check_dimensions(dimensions);
    if (node.cache != none) {
      require(std::holds_alternative<op::Attention>(node.op) || std::holds_alternative<op::CausalConv>(node.op) ||
                  std::holds_alternative<op::GatedDelta>(node.op),
              "the op takes no cache");
      require_below("the cache", node.cache, model.caches.size());
    }
    const Value output = std::visit(Rules(model, program, node, dimensions), node.op);
    check_dimensions(output.dimensions);
    if (std::holds_alternative<op::MoeRoute>(node.op)) return {{Type::i32, output.axis, output.dimensions}, output};
    return {output};
  } catch (const Error& error) {
    refuse(describe(model, program, node) + ": " + error.what());
  }
}

}  // namespace engine::kit
