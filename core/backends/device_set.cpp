#include "core/backends/device_set.hpp"

#include <algorithm>

#include "core/backends/survey.hpp"
#include "core/base/error.hpp"
#include "core/base/log.hpp"

namespace engine::backends {
namespace {

constexpr const char* last_resort = "cpu";

Request last_resort_request(Request request) {
  request.backend = last_resort;
  request.devices.clear();
  std::erase_if(request.options,
                [](const auto& option) { return !option.first.starts_with(std::string(last_resort) + '.'); });
  return request;
}

void check_memory_limits(const Survey& survey) {
  std::vector<std::string> ids{DeviceSet::cpu_id};
  for (const PluginReport& plugin : survey.plugins) {
    for (size_t index = 0; index < plugin.findings.devices.size(); ++index) {
      if (plugin.device_id(index) != DeviceSet::cpu_id) ids.push_back(plugin.device_id(index));
    }
  }
  for (const MemoryLimit& limit : survey.request.memory_limits) {
    if (limit.device.empty() || std::ranges::count(ids, limit.device) > 0) continue;
    bad_input("there is a memory limit for {}, but the devices are {}", limit.device, join(ids));
  }
}

}  // namespace

DeviceSet::DeviceSet(Survey& survey) : survey_(survey), devices_(1) {
  std::unique_ptr<OpenDevice> best = open_best(survey);
  check_memory_limits(survey);
  add(std::move(best), survey.ranking.front());
  for (; survey.names_devices() && next_candidate_ < survey.ranking.size(); ++next_candidate_) {
    const Candidate candidate = survey.ranking[next_candidate_];
    std::unique_ptr<OpenDevice> device = try_candidate(survey, candidate);
    if (!device) {
      survey.ranking.clear();
      survey.refuse();
    }
    add(std::move(device), candidate);
  }
}

void DeviceSet::add(std::unique_ptr<OpenDevice> device, const Candidate& candidate) {
  const bool is_cpu = survey_.plugins[candidate.plugin].name == last_resort && !is_open(cpu_side);
  (is_cpu ? devices_[cpu_side] : devices_.emplace_back()) = std::move(device);
}

const Request& DeviceSet::request() const { return survey_.request; }

OpenDevice& DeviceSet::operator[](size_t side) {
  if (is_open(side)) return *devices_[side];
  if (std::ranges::count(request().disabled, last_resort) > 0) {
    throw Error(Fault::no_backend, "it is among the disabled_plugins of the settings");
  }
  devices_[side] = open_device(last_resort_request(request()));
  return *devices_[side];
}

bool DeviceSet::cpu_starts() {
  try {
    (*this)[cpu_side];
    return true;
  } catch (const Error& error) {
    if (error.fault() != Fault::no_backend) throw;
    log::debug("the CPU cannot help: {}", error.what());
    return false;
  }
}

bool DeviceSet::shares_a_page_size(const kit::Device& other) const {
  uint32_t sizes = other.page_sizes != 0 ? other.page_sizes : ~0U;
  for (const std::unique_ptr<OpenDevice>& device : devices_) {
    if (device && device->device().page_sizes != 0) sizes &= device->device().page_sizes;
  }
  return sizes != 0;
}

bool DeviceSet::open_another_gpu() {
  while (gpus() > 0 && next_candidate_ < survey_.ranking.size()) {
    const Candidate candidate = survey_.ranking[next_candidate_++];
    const kit::Device& found = survey_.plugins[candidate.plugin].findings.devices[candidate.device];
    if (found.problem || found.kind != kit::DeviceKind::discrete_gpu) continue;
    if (!shares_a_page_size(found)) {
      log::info("{} cannot help: it has no size of cache page in common with {}", survey_.id(candidate),
                devices_[1]->id());
      continue;
    }
    if (std::unique_ptr<OpenDevice> device = try_candidate(survey_, candidate)) {
      add(std::move(device), candidate);
      return true;
    }
    log::warning("{} did not open [{}]: {}", survey_.id(candidate), found.problem->reason,
                 as_sentences(*found.problem));
  }
  return false;
}

}  // namespace engine::backends
