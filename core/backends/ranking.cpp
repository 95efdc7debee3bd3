#include "core/backends/ranking.hpp"

#include <algorithm>
#include <tuple>

#include "core/base/format.hpp"

namespace engine::backends {
namespace {

using Plugins = std::vector<PluginReport>;

int rank_of(kit::DeviceKind kind) {
  switch (kind) {
    case kit::DeviceKind::discrete_gpu:
      return 0;
    case kit::DeviceKind::integrated_gpu:
      return 1;
    case kit::DeviceKind::cpu:
      return 2;
    default:
      return 3;
  }
}

// The address decides where both views know it: some drivers give different cards one UUID, and others give one card
// a UUID of their own making.
bool same_card(const kit::Device& a, const kit::Device& b) {
  if (!a.pci_address.empty() && !b.pci_address.empty()) return a.pci_address == b.pci_address;
  return a.uuid != decltype(a.uuid){} && a.uuid == b.uuid;
}

const PluginReport* find_hider(const Plugins& plugins, const PluginReport& own, const kit::Device& device) {
  for (const PluginReport& plugin : plugins) {
    for (const kit::Device& other : plugin.findings.devices) {
      if (other.hidden && (&other == &device || (&plugin != &own && same_card(other, device)))) return &plugin;
    }
  }
  return nullptr;
}

std::optional<kit::Problem> needs_naming(const Plugins& plugins, const PluginReport& plugin, uint32_t index) {
  const kit::Device& device = plugin.findings.devices[index];
  const std::string remedy = format("Use --device {} to run on it anyway.", plugin.device_id(index));
  if (device.kind == kit::DeviceKind::software) {
    return kit::Problem{"software_device", format("{} only emulates a GPU", device.name), remedy};
  }
  if (const PluginReport* hider = find_hider(plugins, plugin, device)) {
    return kit::Problem{"hidden_device", format("{} was hidden from {}", device.name, hider->name), remedy};
  }
  return std::nullopt;
}

bool only_emulates(const PluginReport& plugin) {
  return std::ranges::all_of(plugin.findings.devices,
                             [](const kit::Device& device) { return device.kind == kit::DeviceKind::software; });
}

// What is broken says more than what is merely absent or emulated.
kit::Problem problem_of_devices(const std::vector<kit::Device>& devices) {
  if (devices.empty()) return {ENGINE_REASON_NO_DEVICE, "it found no device"};
  const auto broken = std::find_if(devices.begin(), devices.end(),
                                   [](const kit::Device& device) { return !is_harmless(*device.problem); });
  return *(broken != devices.end() ? *broken : devices.front()).problem;
}

// Two devices of one plugin are never merged: only the plugin knows whether they come from one driver.
void mark_second_views(Plugins& plugins, const std::vector<Candidate>& ranking) {
  const auto device_of = [&](const Candidate& each) -> kit::Device& {
    return plugins[each.plugin].findings.devices[each.device];
  };
  for (auto later = ranking.begin(); later != ranking.end(); ++later) {
    const auto first = std::find_if(ranking.begin(), later, [&](const Candidate& each) {
      return each.plugin != later->plugin && same_card(device_of(each), device_of(*later));
    });
    if (first == later) continue;
    device_of(*later).problem = {
        "duplicate_device", format("it is the same card as {}", plugins[first->plugin].device_id(first->device)),
        format("Use --device {} to reach it this way.", plugins[later->plugin].device_id(later->device))};
  }
}

std::vector<Candidate> pick_named(const Plugins& plugins, const std::vector<Candidate>& usable,
                                  const std::vector<Named>& named) {
  std::vector<Candidate> picked;
  for (const Named& name : named) {
    const auto found = std::find_if(usable.begin(), usable.end(), [&](const Candidate& each) {
      return plugins[each.plugin].name == name.plugin && each.device == name.device;
    });
    if (found == usable.end()) return {};
    picked.push_back(*found);
  }
  return picked;
}

}  // namespace

std::vector<Candidate> rank_devices(Plugins& plugins, const std::vector<std::string>& order,
                                    const std::vector<Named>& named) {
  std::vector<Candidate> ranking;
  for (size_t position = 0; position < plugins.size(); ++position) {
    PluginReport& plugin = plugins[position];
    if (plugin.problem) continue;
    // To name a backend is to name its software device only where it has no other, working or not.
    const bool was_named = !named.empty() && (named.front().device || only_emulates(plugin));
    bool usable = false;
    for (uint32_t index = 0; index < plugin.findings.devices.size(); ++index) {
      kit::Device& device = plugin.findings.devices[index];
      if (!device.problem && !was_named) device.problem = needs_naming(plugins, plugin, index);
      if (device.problem) continue;
      usable = true;
      ranking.push_back({position, index});
    }
    if (!usable) plugin.problem = problem_of_devices(plugin.findings.devices);
  }
  if (!named.empty() && named.front().device) return pick_named(plugins, ranking, named);

  const auto key = [&](const Candidate& candidate) {
    const PluginReport& plugin = plugins[candidate.plugin];
    const kit::Device& device = plugin.findings.devices[candidate.device];
    return std::tuple(std::find(order.begin(), order.end(), plugin.name) - order.begin(), rank_of(device.kind),
                      -int64_t{device.priority}, candidate.plugin, candidate.device);
  };
  std::sort(ranking.begin(), ranking.end(), [&](const Candidate& a, const Candidate& b) { return key(a) < key(b); });
  mark_second_views(plugins, ranking);
  return ranking;
}

bool is_harmless(const kit::Problem& problem) {
  static constexpr std::string_view harmless[] = {ENGINE_REASON_NO_DEVICE, ENGINE_REASON_NOT_BUILT, "disabled",
                                                  "duplicate_name",        "duplicate_device",      "software_device",
                                                  "hidden_device"};
  return std::find(std::begin(harmless), std::end(harmless), problem.reason) != std::end(harmless);
}

std::string as_sentences(const kit::Problem& problem) {
  if (problem.remedy.empty()) return problem.message;
  return problem.message + (problem.message.ends_with('.') ? " " : ". ") + problem.remedy;
}

}  // namespace engine::backends
