#pragma once

#include <functional>

#include "core/backends/open_device.hpp"
#include "core/backends/partition.hpp"

namespace engine::backends {

/// A device's backend that takes every model: what the device declines runs on another.
class PlacingBackend : public kit::Backend {
 public:
  /// Opens the other device, at most once and only if it is needed. Gives null if the chosen one is the last resort.
  using OpenFallback = std::function<OpenDevice*()>;

  PlacingBackend(OpenDevice& chosen, OpenFallback fallback, bool strict)
      : chosen_(chosen), fallback_(std::move(fallback)), strict_(strict) {}

  kit::Verdict supports(const kit::Model& model, const kit::Program& program, const kit::Node& node) override;
  kit::Plan plan(const kit::Model& model, const kit::Limits& limits) override;
  std::unique_ptr<kit::Executor> load(const kit::Model& model, const kit::Limits& limits,
                                      kit::Weights& weights) override;

  std::vector<Move> moves(const kit::Model& model) { return place(model).moves; }

 private:
  struct Placement {
    Assignment assignment;
    std::vector<Move> moves;
    std::vector<std::string> reference_ops;
  };

  std::vector<std::vector<kit::Verdict>> ask_chosen(const kit::Model& model);
  Placement place(const kit::Model& model);
  void move(const kit::Model& model, const kit::Program& program, const kit::Node& node, const std::string& why,
            std::vector<Move>& moves);

  OpenDevice& chosen_;
  OpenFallback fallback_;
  bool strict_;
};

}  // namespace engine::backends
