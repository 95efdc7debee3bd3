#pragma once

#include <engine/kit/plugin.hpp>
#include <memory>

#include "plugins/cuda/driver/compiler.hpp"
#include "plugins/cuda/driver/driver_api.hpp"

namespace engine::cuda {

/// output[tokens, rows] (f32) = factor * input[tokens, depth] * weight[rows, depth]^T, all row-major, summed in f32.
struct BlasProduct {
  Address output = 0;
  Address input = 0;
  Address weight = 0;
  int tokens = 0;
  int rows = 0;
  int depth = 0;
  int output_stride = 0;
  bool bf16 = false;  ///< else input and weight are f16
  float factor = 1;
};

/// A started card with its libraries. It holds the card's primary context.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual const Driver& driver() const = 0;
  virtual const Target& target() const = 0;
  virtual const Compiler& compiler() const = 0;

  /// Binds the context to the calling thread. The calls below and those of `driver` need it. Thread-safe.
  virtual void make_current() const = 0;

  /// Whether cuBLAS is installed. It is slow to load, so that waits for the first `multiply`.
  virtual bool has_blas() const = 0;
  virtual void multiply(const BlasProduct& product, StreamHandle stream) = 0;

  /// Fills `output` with the `random` op's numbers through cuRAND, or returns false if that is not installed.
  virtual bool generate_uniform(Address output, size_t count, uint64_t seed, StreamHandle stream) = 0;
};

}  // namespace engine::cuda
