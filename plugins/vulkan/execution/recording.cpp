#include "plugins/vulkan/execution/recording.hpp"

#include <algorithm>

namespace engine::vulkan {
namespace {

constexpr VkPipelineStageFlagBits compute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
constexpr uint32_t most_stamps = 4096;

}  // namespace

Recording::Recording(const Device& device, Pipelines& pipelines, bool timed)
    : device_(device), pipelines_(pipelines), commands_(device) {
  if (!timed) return;
  stamps_ = device.make(device.calls().vkCreateQueryPool, device.calls().vkDestroyQueryPool,
                        {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0, VK_QUERY_TYPE_TIMESTAMP, most_stamps},
                        "preparing timestamps");
}

void Recording::restart() {
  commands_.restart();
  work_ = 0;
  marks_.clear();
  if (stamps_) device_.calls().vkCmdResetQueryPool(commands_.current(), stamps_.get(), 0, most_stamps);
}

void Recording::mark(const kit::Timing& task) {
  if (marks_.size() == most_stamps) return;
  device_.calls().vkCmdWriteTimestamp(commands_.current(), compute, stamps_.get(), marks_.size());
  marks_.push_back(task);
}

void Recording::dispatch_words(const Kernel& kernel, PushConstants& words, const Grid& grid) {
  if (grid.workgroups == 0) return;
  if (!grid.beside_last) commands_.barrier(compute, compute);
  const DeviceCalls& calls = device_.calls();
  const Target& target = device_.target();
  VkPipeline pipeline = pipelines_.get(kernel);
  const uint64_t work = std::max<uint64_t>(grid.work, 1);
  const uint64_t most = std::clamp<uint64_t>(target.submission_work / work, 1, target.most_workgroups);
  for (uint64_t first = 0; first < grid.workgroups; first += most) {
    const uint64_t count = std::min(most, grid.workgroups - first);
    if (work_ > 0 && work_ + count * work > target.submission_work) {
      commands_.cut();
      work_ = 0;
    }
    work_ += count * work;
    words.back() = first;
    calls.vkCmdBindPipeline(commands_.current(), VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    calls.vkCmdPushConstants(commands_.current(), pipelines_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(words),
                             words.data());
    calls.vkCmdDispatch(commands_.current(), count, 1, 1);
  }
}

void Recording::finish() {
  if (stamps_) mark({});
  commands_.barrier(compute, VK_PIPELINE_STAGE_HOST_BIT);
  commands_.finish();
}

void Recording::wait(Timings& timings) {
  commands_.wait("running a step on " + device_.card().report.name);
  if (!stamps_) return;
  std::vector<uint64_t> ticks(marks_.size());
  check(device_.calls().vkGetQueryPoolResults(device_.handle(), stamps_.get(), 0, ticks.size(), 8 * ticks.size(),
                                              ticks.data(), 8, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "reading timestamps");
  const double tick_seconds = 1e-9 * device_.card().properties.limits.timestampPeriod;
  for (size_t i = 0; i + 1 < ticks.size(); ++i) {
    if (ticks[i + 1] < ticks[i]) continue;  // the clock wrapped
    kit::Timing& timing = timings.try_emplace(marks_[i].name, kit::Timing{marks_[i].name}).first->second;
    ++timing.runs;
    timing.bytes += marks_[i].bytes;
    timing.seconds += tick_seconds * static_cast<double>(ticks[i + 1] - ticks[i]);
  }
}

}  // namespace engine::vulkan
