// What no fake system tree can provoke. The other faults are in tests/end_to_end/test_cuda_driver.py.
#include "plugins/cuda/discovery/diagnosis.hpp"

#include <gtest/gtest.h>

namespace engine::cuda {
namespace {

TEST(Diagnosis, AContainerThatLostItsCardIsToldToRestart) {
  const Machine machine{.cards = {{"0000:01:00.0", "nvidia"}},
                        .module_version = "580.65.06",
                        .control = {DeviceNode::State::revoked},
                        .container = true};
  const kit::Problem problem = explain_failed_start(machine, "/usr/lib/libcuda.so.580.65.06", 100);
  EXPECT_EQ(problem.reason, "device_access_revoked");
  EXPECT_TRUE(problem.remedy.starts_with("Restart the container.")) << problem.remedy;
}

TEST(Diagnosis, GenerationsHaveTheirNames) {
  const std::pair<int, const char*> names[] = {
      {35, "Kepler"},     {52, "Maxwell"},    {60, "Pascal"}, {61, "Pascal"},       {70, "Volta"},
      {75, "Turing"},     {80, "Ampere"},     {86, "Ampere"}, {89, "Ada Lovelace"}, {90, "Hopper"},
      {100, "Blackwell"}, {120, "Blackwell"}, {130, ""}};
  for (const auto& [architecture, name] : names) EXPECT_EQ(generation_of(architecture), name) << architecture;
}

}  // namespace
}  // namespace engine::cuda
