// The model of plugin.h as plain C++ data that owns its memory. plugin.h says what each field means.
#pragma once

#include <engine/plugin.h>

#include <engine/kit/ops.hpp>
#include <string>
#include <vector>

namespace engine::kit {

constexpr uint32_t none = ENGINE_NONE;

using ValueId = uint32_t;

enum class Type { f32 = ENGINE_TYPE_F32, i32 = ENGINE_TYPE_I32 };
enum class Axis {
  fixed = ENGINE_AXIS_NONE,
  tokens = ENGINE_AXIS_TOKENS,
  wanted = ENGINE_AXIS_WANTED,
  sequences = ENGINE_AXIS_SEQUENCES
};

/// The lengths of the varying axes: in one step, or at most.
struct Counts {
  uint32_t tokens = 0;
  uint32_t wanted = 0;
  uint32_t sequences = 0;

  /// 1 for Axis::fixed.
  uint32_t along(Axis axis) const;
};

struct Constant {
  std::string name;
  std::string encoding;
  std::vector<int64_t> dimensions;

  size_t width() const;
  size_t rows() const;
};

struct Value {
  Type type = Type::f32;
  Axis axis = Axis::fixed;
  std::vector<int64_t> dimensions = {};  ///< after the varying axis
  uint32_t constant = none;

  /// The last dimension, or 1 if there is none.
  size_t width() const;
  size_t rows(const Counts& counts) const;
  size_t elements(const Counts& counts) const { return rows(counts) * width(); }
  size_t bytes(const Counts& counts) const { return elements(counts) * 4; }
};

struct Node {
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  uint32_t cache = none;
  bool exact = false;

  /// `none` for an optional input that was left out.
  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : none; }
  /// Whether an input is a weight of a linear, embed or moe_ffn, which is worth keeping in its encoding.
  bool reads_matrix(size_t index) const;
};

struct Program {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

enum class CacheKind { paged = ENGINE_CACHE_PAGED, slot = ENGINE_CACHE_SLOT };

struct Cache {
  CacheKind kind = CacheKind::paged;
  std::string element = "f16";
  uint32_t pool = 0;
  uint32_t heads = 0;
  uint32_t key_size = 0;
  uint32_t value_size = 0;

  size_t slot_elements() const { return size_t{heads} * key_size * value_size; }
};

struct Model {
  std::vector<Constant> constants;
  std::vector<Cache> caches;
  std::vector<Program> programs;
  uint32_t pool_count = 0;
};

/// Throws `invalid_argument` unless every index, type and shape fits its op. The glue calls it before a backend sees a
/// model, so backends need not check again.
void validate(const Model& model);

}  // namespace engine::kit
