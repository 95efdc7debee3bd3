#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>
#include <vector>

#include "core/formats/model_files.hpp"
#include "core/models/architecture.hpp"
#include "core/models/mapped_weights.hpp"

namespace engine::models {

using Shape = std::vector<int64_t>;

/// A tensor by its GGUF name, whichever format holds it.
struct TensorName {
  std::string_view module;  ///< "blk.#.attn_q"
  uint32_t layer = 0;
  std::string_view part = "weight";

  /// "blk.3.attn_q.weight"
  std::string text() const;
};

/// A model's tensors, with an account of which were used.
class Checkpoint {
 public:
  Checkpoint(ModelFiles files, const Layout& layout) : files_(std::move(files)), layout_(layout) {}

  bool has(const TensorName& name) const { return find(name).tensor != nullptr; }

  /// Throws bad_input if the tensor is missing, has another shape or is in an unsupported encoding.
  Source take(const TensorName& name, const Shape& shape) { return take_part(name, shape, 0, shape.front()); }
  /// The same for `count` entries of the outermost dimension, from `first` on.
  Source take_part(const TensorName& name, const Shape& shape, size_t first, size_t count);
  std::vector<float> take_floats(const TensorName& name, size_t count);

  /// Whether the output matrix is the embedding table. A second copy of the table then counts as used.
  bool ties_output();

  /// Throws bad_input if a weight was never taken: the results would silently be those of another model.
  void refuse_leftovers() const;

 private:
  struct Found {
    std::string name;
    const StoredTensor* tensor = nullptr;
    bool transposed = false;
  };

  Found find(const TensorName& name) const;

  ModelFiles files_;
  const Layout& layout_;
  std::unordered_set<const StoredTensor*> used_;
};

}  // namespace engine::models
