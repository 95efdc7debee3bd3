#pragma once

#include <engine/kit/builder.hpp>
#include <engine/kit/weights.hpp>
#include <map>
#include <mutex>
#include <string>

#include "core/conformance/generator.hpp"

namespace engine::conformance {

/// A model with random weights, built a node at a time. It lends its weights as grudgingly as the ABI allows: as
/// copies, some of them unaligned, that are spoilt on release.
class TestModel final : public kit::Weights {
 public:
  explicit TestModel(Generator& generator) : program(model), generator_(generator) {}

  /// Starts another program.
  void next_program() { program = kit::ProgramBuilder(model); }

  /// An input [tokens, width].
  kit::ValueId rows(size_t width);
  /// An input [tokens] of I32.
  kit::ValueId integers();

  /// Random weights that keep a product's magnitude, unless a deviation is given.
  kit::ValueId matrix(const std::string& encoding, size_t rows, size_t width, float deviation = 0);
  /// A matrix for each expert, or with a width of 0 a bias.
  kit::ValueId stack(const std::string& encoding, size_t experts, size_t rows, size_t width);
  kit::ValueId vector(const std::vector<float>& elements);
  kit::ValueId norm_weight(size_t width) { return vector(generator_.bells(width, 0.25F, 1)); }
  kit::ValueId bias(size_t width) { return vector(generator_.bells(width, 0.5F)); }
  kit::ValueId frequencies(size_t pairs);

  kit::ValueId add(kit::Op op, std::vector<kit::ValueId> inputs, const std::vector<int64_t>& dimensions = {});
  kit::ValueId linear(kit::ValueId x, const std::string& encoding, size_t rows, bool biased = false);
  kit::ValueId norm(kit::ValueId x, bool centred);
  uint32_t cache(const kit::Cache& cache);
  kit::ValueId attention(const kit::op::Attention& op, std::vector<kit::ValueId> inputs, uint32_t cache);

  struct Experts {
    std::string encoding;
    std::string down_encoding;
    uint32_t count = 0;
    uint32_t hidden = 0;
    bool biased = false;
    kit::op::MoeFfn op = {};
  };
  /// `routes` are the ids and the weights.
  kit::ValueId experts(kit::ValueId x, const std::vector<kit::ValueId>& routes, const Experts& experts);
  /// With a cache of its own, as has the next.
  kit::ValueId convolution(kit::ValueId x, uint32_t taps, kit::Function function, bool biased = false);
  /// Its heads forget at rates from very slow to very fast.
  kit::ValueId delta(const kit::op::GatedDelta& op, kit::ValueId x, kit::ValueId gates);

  /// A constant as f32.
  std::vector<float> decoded(const kit::RowRange& rows) const;

  const std::byte* acquire(const kit::RowRange& rows, bool as_f32) override;
  void release(const kit::RowRange& rows, const std::byte* data) noexcept override;
  /// Whether all that was acquired has been released, and nothing else.
  bool settled() const { return loans_.empty() && !stray_release_; }

  kit::Model model;
  kit::ProgramBuilder program;
  bool exact = false;  ///< marks the nodes added from here on

 private:
  Generator& generator_;
  std::vector<kit::Bytes> data_;
  std::mutex mutex_;
  std::map<const std::byte*, kit::Bytes> loans_;
  bool stray_release_ = false;
};

}  // namespace engine::conformance
