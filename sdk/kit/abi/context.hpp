#pragma once

#include <engine/plugin_sampling.h>
#include <engine/plugin_timing.h>

#include <engine/kit/plugin.hpp>
#include <memory>
#include <optional>

namespace engine::kit::abi {

/// Stands between the C calls and a backend, and enforces the ABI's rules so that no backend has to.
class Context {
 public:
  Context(const Plugin& plugin, const EngineHost& host, const Options& options, uint32_t device);
  ~Context();

  Support supports(const EngineModel* model, uint32_t program, uint32_t node);
  void plan(const EngineModel* model, const EngineLimits* limits, EnginePlan* plan);
  void load(const EngineModel* model, const EngineLimits* limits, const EngineWeights* weights);
  void unload();
  void reserve_state(const EngineStateSize* size);
  bool can_sample(const EngineSamplingRow* row);

  /// `sampling` and `samples` are null in the plugin's own calls.
  void submit(const EngineStep* step, const EngineSampling* sampling);
  void wait(const EngineArray* outputs, const EngineArray* samples);

  void start_timing();
  void stop_timing(EngineArray* timings);

  /// Set once the device is lost; every later call fails with it.
  std::optional<Problem> loss;

 private:
  struct Loaded;

  Loaded& loaded();
  Model read_runnable(const EngineModel* model, const Limits& limits);

  EngineHost host_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Loaded> loaded_;
};

}  // namespace engine::kit::abi
