#pragma once

#include <engine/kit/backend.hpp>
#include <functional>
#include <map>
#include <optional>

namespace engine::encodings {

/// The constants that went from one encoding to another.
struct Widened {
  std::string from;
  std::string to;
  uint32_t tensors = 0;
  uint64_t extra_bytes = 0;
};

/// A sentence to follow a device's name.
std::string describe(const std::vector<Widened>& all);

/// A backend that takes every encoding: where another declines a node for that alone, it gets the node's weights in
/// the smallest encodings that it takes and that lose nothing.
class WideningBackend final : public kit::Backend {
 public:
  /// Hears from `load`, if it widens anything.
  using Observer = std::function<void(const std::vector<Widened>&)>;

  WideningBackend(kit::Backend& backend, Observer observer) : backend_(backend), observer_(std::move(observer)) {}

  kit::Verdict supports(const kit::Model& model, const kit::Program& program, const kit::Node& node) override;
  kit::Plan plan(const kit::Model& model, const kit::Limits& limits) override;
  std::unique_ptr<kit::Executor> load(const kit::Model& model, const kit::Limits& limits,
                                      kit::Weights& weights) override;

 private:
  /// What to put in place of each encoding that a node reads, and the backend's answer to that.
  struct Remedy {
    std::map<std::string, std::string> encodings;
    kit::Verdict verdict;
  };

  /// For a node that is declined as it is.
  const std::optional<Remedy>& remedy_for(const kit::Model& model, const kit::Program& program, const kit::Node& node);
  kit::Model widened(kit::Model model);

  kit::Backend& backend_;
  Observer observer_;
  /// By the description of a node. Each attempt costs a copy of the model, and layers repeat.
  std::map<std::string, std::optional<Remedy>> remedies_;
  std::unique_ptr<kit::Weights> weights_;  ///< of the one executor that a backend has at a time
};

}  // namespace engine::encodings
