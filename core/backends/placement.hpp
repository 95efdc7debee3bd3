#pragma once

#include <map>
#include <set>

#include "core/backends/device_set.hpp"
#include "core/backends/layers.hpp"
#include "core/backends/partition.hpp"

namespace engine::backends {

/// How a model is divided for the sake of memory. The first GPU takes the last layers, and with them the output and
/// the sampling; the next takes those before; the CPU takes the first ones, which are left.
struct Split {
  std::vector<uint32_t> gpu_layers = {};
  uint32_t cpu_experts = 0;  ///< the first so many layers with experts leave those on the CPU
  bool cpu_tables = false;
};

/// Nodes of one op that a device declined for one reason.
struct Move {
  std::string op;
  uint32_t nodes = 0;
  std::string origin;  ///< these two are ids of devices
  std::string destination;
  std::string why;
};

/// Where each node runs.
struct Placement {
  /// What one side was given, before it declined any of it.
  struct Share {
    uint32_t layers = 0;
    uint32_t expert_layers = 0;  ///< the layers, its own or not, whose experts it has
    std::set<std::string> reference_ops = {};
  };

  const kit::Model* whole = nullptr;
  Partition partition;
  std::vector<Share> shares;
  std::vector<Move> moves;

  bool uses(size_t side) const { return !partition.parts[side].model.programs.empty(); }
  /// What a side that is in use loads: its part, or the model itself if it runs all of it.
  const kit::Model& model_on(size_t side) const;
};

/// Places one model's nodes on a set of devices: as a split says, except that those which a GPU declines go to the CPU.
class Placer {
 public:
  /// Both outlive it.
  Placer(const kit::Model& model, DeviceSet& devices) : model_(model), devices_(devices), layers_(model) {}

  const Layers& layers() const { return layers_; }

  /// Throws if a node that a GPU declines has nowhere to run, or if --strict forbids it.
  Placement place(const Split& split);

  /// Throws unless the CPU can run its part. Trial placements do without this, and so without starting the CPU.
  void check_cpu_part(Placement& placement);

 private:
  const kit::Verdict& verdict(size_t side, size_t program, size_t node);
  size_t side_of(const Layers::Place& place, const Split& split, const std::vector<size_t>& layer_sides) const;
  void move_to_cpu(size_t side, size_t program, size_t node, const std::string& why, std::vector<Move>& moves);

  const kit::Model& model_;
  DeviceSet& devices_;
  Layers layers_;
  std::map<size_t, std::vector<std::vector<kit::Verdict>>> verdicts_;  // by side
};

/// Logs each move and each op that runs through its reference, and loads the model.
std::unique_ptr<kit::Executor> load_placed(const Placement& placement, const std::vector<OpenDevice*>& devices,
                                           const kit::Limits& limits, kit::Weights& weights);

}  // namespace engine::backends
