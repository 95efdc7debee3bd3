// An operation is one task of a program as kernel launches: chosen at load, and enqueued for each step.
#pragma once

#include <engine/kit/fusion.hpp>
#include <engine/kit/scratch.hpp>
#include <map>
#include <memory>
#include <vector>

#include "kernels/parameters.cuh"
#include "plugins/cuda/execution/cache_store.hpp"
#include "plugins/cuda/execution/kernels.hpp"
#include "plugins/cuda/execution/step_data.hpp"
#include "plugins/cuda/execution/weight_store.hpp"

namespace engine::cuda {

/// Memory that operations use in turn.
struct Needs {
  size_t workspace_bytes = 0;
  size_t counters = 0;  ///< 32-bit, and zero between kernels

  void workspace(size_t bytes) { workspace_bytes = std::max(workspace_bytes, bytes); }
  void count(size_t count) { counters = std::max(counters, count); }
};

struct OpenGate {
  kit::Function function = kit::Function::identity;
  bool scaled = false;  ///< whether the two products lack their token scales
};

/// What an operation is planned with.
struct Setup {
  const kit::Model& model;
  const kit::Program& program;
  const kit::Limits& limits;
  const Target& target;
  bool has_blas;
  const CacheStore& caches;
  KernelSet& kernels;
  WeightStore& weights;
  Needs& needs;

  /// After cuBLAS, these values still hold the gate's product, and the workspace starts with that of up and the token
  /// scales. The next projection finishes them as it narrows them, which saves a pass over the widest rows of a model.
  std::map<kit::ValueId, OpenGate> open_gates = {};

  /// The norm blocks that the projection behind them runs, by its `first_output`.
  std::map<kit::ValueId, kit::NormBlock> leading_norms = {};

  std::optional<kit::NormBlock> leading_norm(const kit::Projection& projection) const;

  const kernels::Matrix& matrix(kit::ValueId id) const { return weights.need_matrix(program.values[id].constant); }

  /// The shared memory of a block that leaves room for one of the next kernel, where launches overlap.
  int shared_bytes_beside_next() const;

  /// What a batch's product takes beyond that, and attention leaves. Behind the small kernel that narrows its input,
  /// some multiprocessors would otherwise get two of the product's blocks, and others none.
  int shared_bytes_lent() const { return holds_two_kernels(target) ? 1024 : 0; }
};

/// One step, and where its data lies.
struct Frame {
  Gpu& gpu;
  Launcher& launch;
  const kit::Program& program;
  const kit::ScratchLayout& scratch;
  const WeightStore& weights;
  const CacheStore& caches;
  const StepLayout& layout;
  kit::Counts counts;
  Address step;
  Address values;
  Address workspace;
  Address counters;
  Address samples;

  /// Null for kit::none.
  Address address(kit::ValueId id) const;
  size_t rows(kit::ValueId id) const { return program.values[id].rows(counts); }
  int width(kit::ValueId id) const { return static_cast<int>(program.values[id].width()); }

  /// Whether every sequence has exactly one token.
  bool decodes() const { return counts.tokens > 0 && counts.tokens == counts.sequences; }

  kernels::Rows rows(kit::ValueId id, const std::optional<kit::Norm>& with) const {
    return {address(id), norm(with), width(id)};
  }
  kernels::Norm norm(const std::optional<kit::Norm>& norm) const;
  kernels::NormParameters norm_block(const std::optional<kit::NormBlock>& block) const;
  kernels::Rotation rotation(const std::optional<kit::Rotation>& rotation) const;
};

class Operation {
 public:
  virtual ~Operation() = default;
  virtual void enqueue(const Frame& frame) const = 0;

  /// Whether it would call cuBLAS or cuRAND, which keeps the step out of a graph.
  virtual bool calls_library(const kit::Counts& /*counts*/) const { return false; }
};

using Operations = std::vector<std::unique_ptr<Operation>>;

void add_operations(Setup& setup, const kit::Node& node, Operations& operations);
void add_operations(Setup& setup, const kit::Projection& projection, Operations& operations);
void add_operations(Setup& setup, const kit::AttentionBlock& block, Operations& operations);
void add_operations(Setup& setup, const kit::NormBlock& block, Operations& operations);
void add_operations(Setup& setup, const kit::ExpertBlock& block, Operations& operations);

/// Merges norm blocks into the projections that read them, and fills in Setup::leading_norms.
void merge_leading_norms(Setup& setup, std::vector<kit::Task>& tasks);

/// Fills in Setup::open_gates.
void find_open_gates(Setup& setup, const std::vector<kit::Task>& tasks);

inline kit::ValueId first_output(const kit::Projection& projection) {
  return projection.finish == kit::Finish::store ? projection.products[0].output : projection.output;
}

kernels::NormKind norm_kind(const std::optional<kit::Norm>& norm);
kernels::Function to_kernel(kit::Function function);
kernels::Finish to_kernel(kit::Finish finish);

/// A block a row, with a thread for each eight columns as far as they go.
Grid row_grid(size_t rows, int width);

/// For each row, as many blocks of 256 threads as give a thread to each eight columns.
Grid octet_grid(size_t rows, int width);

}  // namespace engine::cuda
