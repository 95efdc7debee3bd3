#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>
#include <vector>

#include "core/formats/model_files.hpp"
#include "core/models/layout.hpp"
#include "core/models/source.hpp"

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

/// A model's tensors as GGUF would have them, with an account of which were used.
class Checkpoint {
 public:
  Checkpoint(ModelFiles files, const Layout& layout) : files_(std::move(files)), layout_(layout) {}

  bool has(const TensorName& name) const { return find(name).tensor != nullptr; }
  /// The outermost dimension. Throws bad_input if the tensor is missing or empty.
  int64_t length_of(const TensorName& name) const;

  /// Throws bad_input if the tensor is missing, has another shape or is in an unsupported encoding.
  Source take(const TensorName& name, const Shape& shape);

  /// These count as used what the files may hold but the model has no need of.
  void skip(const TensorName& name) { used_.insert(find(name).tensor); }
  void skip_gguf_layer(uint32_t layer);

  /// Whether the output matrix is the embedding table; `asked` is what config.json says. A second copy of the table
  /// then counts as used.
  bool ties_output(bool asked);

  /// Throws bad_input if a weight was never taken: the results would silently be those of another model.
  void refuse_leftovers() const;

 private:
  struct Found {
    std::string name;
    const StoredTensor* tensor = nullptr;
    Storage storage = Storage::usual;
    bool one_expert = false;
  };

  Found find(const TensorName& name, int64_t expert = 0) const;
  const StoredTensor* find_spelling(const std::string& module, std::string_view part) const;
  const StoredTensor& present(const Found& found) const;
  void claim(const StoredTensor& tensor, const Shape& shape);
  Source take_stored(const Found& found, Shape shape);
  Source take_mxfp4(const StoredTensor& quants, const Shape& shape);

  ModelFiles files_;
  const Layout& layout_;
  std::unordered_set<const StoredTensor*> used_;
};

}  // namespace engine::models
