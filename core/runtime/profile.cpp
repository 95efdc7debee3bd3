#include "core/runtime/profile.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace engine {
namespace {

void start_timing(LoadedModel& model) {
  if (model.executor().start_timing()) return;
  bad_input("{} cannot be profiled, since its plugin lacks the timing extension", model.device().id());
}

}  // namespace

void require_timing(LoadedModel& model) {
  start_timing(model);
  model.executor().stop_timing();
}

std::vector<kit::Timing> profile(LoadedModel& model, const SpeedTest& test) {
  measure_speed(model.scheduler(), test, 1, [&] { start_timing(model); });
  std::vector<kit::Timing> merged;
  for (const kit::Timing& timing : model.executor().stop_timing()) {
    if (timing.runs == 0) continue;
    const auto found = std::ranges::find(merged, timing.name, &kit::Timing::name);
    kit::Timing& sum = found != merged.end() ? *found : merged.emplace_back(kit::Timing{timing.name});
    sum.runs += timing.runs;
    sum.seconds += timing.seconds;
    sum.bytes += timing.bytes;
  }
  std::ranges::sort(merged, std::greater(), &kit::Timing::seconds);
  return merged;
}

}  // namespace engine
