#pragma once

#include <engine/kit/plugin.hpp>
#include <map>
#include <optional>

#include "kernels/parameters.cuh"
#include "plugins/cuda/execution/kernels.hpp"

namespace engine::cuda {

std::optional<kernels::Format> find_format(std::string_view encoding);
std::string format_name(kernels::Format format);

/// A file of kernels that is specialised for one format.
ModuleSpec module_for(const char* file, kernels::Format format);

/// A model's constants in one allocation, as kernels/weights.cuh lays them out.
class WeightStore {
 public:
  WeightStore(const kit::Model& model, KernelSet& kernels) : model_(model), kernels_(kernels) {}

  /// A constant of three dimensions is a stack of experts. The shape is known at once; the address and the gain after
  /// `upload`.
  const kernels::Matrix& need_matrix(uint32_t constant);
  void need_floats(uint32_t constant);

  size_t bytes() const { return arena_.bytes(); }
  void upload(const Gpu& gpu, const kit::Host& host, kit::Weights& weights);

  Address floats(uint32_t constant) const { return entries_.at({constant, true}).matrix.data; }

 private:
  struct Entry {
    uint32_t constant = 0;
    bool as_f32 = false;
    size_t offset = 0;
    size_t source_row_bytes = 0;
    size_t target_row_bytes = 0;
    size_t run_rows = 0;  // the rows that lie together, with padding only after them
    kernels::Matrix matrix{};
    const Kernel* repack = nullptr;
  };
  struct Slice;
  class Uploader;

  std::vector<Slice> slices(Address largest_scales) const;
  void upload_codebook(const Driver& driver, StreamHandle stream) const;

  const kit::Model& model_;
  KernelSet& kernels_;
  std::map<std::pair<uint32_t, bool>, Entry> entries_;  // by constant and as_f32
  std::optional<size_t> codebook_;
  Arena arena_;
  DeviceMemory memory_;
};

}  // namespace engine::cuda
