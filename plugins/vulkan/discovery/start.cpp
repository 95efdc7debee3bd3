#include "plugins/vulkan/discovery/start.hpp"

#include <algorithm>

#include "platform/environment.hpp"
#include "plugins/vulkan/discovery/machine.hpp"

namespace engine::vulkan {
namespace {

constexpr int layered_on_direct3d = 23;  // VK_DRIVER_ID_MESA_DOZEN, which old headers lack

// Some drivers give different cards one identity, so two devices of one driver are never the same card.
bool same_card(const Card& a, const Card& b) {
  if (a.driver == b.driver) return false;
  if (!a.report.pci_address.empty() && !b.report.pci_address.empty())
    return a.report.pci_address == b.report.pci_address;
  return a.report.uuid != decltype(a.report.uuid){} && a.report.uuid == b.report.uuid;
}

// Of two drivers for one card, a native one stays, then the one with the higher tier, then the first.
void mark_second_views(std::vector<Card>& cards) {
  const auto merit = [&](const Card& card) {
    return std::tuple(card.driver != layered_on_direct3d, card.target.tier, cards.data() - &card);
  };
  for (Card& card : cards) {
    for (const Card& other : cards) {
      if (card.report.problem || other.report.problem || !same_card(card, other) || merit(other) <= merit(card))
        continue;
      card.report.problem = {
          "duplicate_device",
          "it is the same card as vulkan:" + std::to_string(&other - cards.data()) + ", through another driver",
          "To use this driver, name its manifest alone in VK_DRIVER_FILES."};
    }
  }
}

std::vector<Card> read_cards(const kit::Host& host, const Instance& instance, const Settings& settings) {
  host.announce("vkGetPhysicalDeviceProperties");
  std::vector<Card> cards;
  cards.reserve(instance.devices().size());
  for (VkPhysicalDevice handle : instance.devices())
    cards.push_back(read_card(instance, handle, settings.highest_tier));
  mark_second_views(cards);
  return cards;
}

// Not every driver gives an address.
bool may_be(const Card& card, const InstalledCard& installed) {
  if (card.report.pci_address.empty()) return card.properties.vendorID == installed.vendor->id;
  return card.report.pci_address == installed.pci_address;
}

// Why Vulkan does not list a card, or any GPU if that is null.
kit::Problem explain_absence(const Instance& instance, const Machine& machine, const InstalledCard* card) {
  const std::string subject = card != nullptr
                                  ? "the " + std::string(card->vendor->name) + " GPU at " + card->pci_address
                                  : "this machine's GPU";
  if (const std::optional<DeniedNode>& node = card != nullptr ? card->denied_node : machine.denied_node) {
    return {"permission_denied", "Vulkan cannot reach " + subject + ": this user may not open " + node->path,
            "Add the user to the group " + node->group + " and log in again. In a container, use --group-add."};
  }
  const auto concerns_card = [&](const std::string& path) {
    const std::string name = path.substr(path.find_last_of("/\\") + 1);
    if (card == nullptr) return !name.starts_with("lvp_");
    return std::ranges::any_of(card->vendor->manifest_words, [&](auto word) { return name.find(word) != name.npos; });
  };
  const LoaderLog& log = instance.log();
  const std::string said = log.errors.empty() ? "" : " (the loader said: " + log.errors.front() + ")";
  const std::string remedy(card != nullptr ? card->vendor->remedy : "Install its Vulkan driver.");
  const auto manifest = std::ranges::find_if(log.manifests, concerns_card);
  if (manifest == log.manifests.end()) {
    return {"no_driver", "no Vulkan driver was found for " + subject + said,
            remedy + " If VK_DRIVER_FILES or VK_ICD_FILENAMES is set, check it.", instance.failure()};
  }
  return {"driver_failed", "the Vulkan driver " + *manifest + " did not start " + subject + said, remedy,
          instance.failure()};
}

// The engine keeps a hidden card out of its choice only where it has asked CUDA's plugin, and the device was not named.
void warn_if_perhaps_hidden(const kit::Host& host, const std::vector<Card>& cards, const Card& card) {
  const auto is_nvidia = [](const Card& each) { return each.properties.vendorID == nvidia_id; };
  const std::optional<std::string> visible = platform::variable("CUDA_VISIBLE_DEVICES");
  if (!visible || !is_nvidia(card) || (*visible == "0" && std::ranges::count_if(cards, is_nvidia) == 1)) return;
  host.warning("CUDA_VISIBLE_DEVICES is '" + *visible + "', which Vulkan does not follow; running on " +
               card.report.name + ". Use --device to choose another card.");
}

}  // namespace

void list_devices(const kit::Host& host, const kit::Options& options, kit::Findings& findings) {
  const Settings settings = read_settings(options);
  const Machine machine = read_machine(settings.root);
  const bool has_gpu = !machine.cards.empty() || machine.has_nodes;
  std::optional<Instance> instance;
  try {
    instance.emplace(host, settings.loader);
  } catch (const kit::Error& error) {
    if (has_gpu) throw;
    throw kit::Error(ENGINE_REASON_NO_DEVICE, std::string("this machine has no GPU, and ") + error.what());
  }
  findings.libraries.push_back(instance->loader());
  const std::vector<Card> cards = read_cards(host, *instance, settings);
  for (const Card& card : cards) findings.devices.push_back(card.report);

  // A GPU that Vulkan does not list is reported too, or the software device would be all that the user hears of.
  const auto add_absent = [&](const InstalledCard* card) {
    findings.devices.push_back({.kind = kit::DeviceKind::discrete_gpu,
                                .name = card != nullptr ? std::string(card->vendor->name) + " GPU" : "GPU",
                                .pci_address = card != nullptr ? card->pci_address : "",
                                .problem = explain_absence(*instance, machine, card)});
  };
  for (const InstalledCard& installed : machine.cards) {
    if (std::ranges::none_of(cards, [&](const Card& card) { return may_be(card, installed); })) add_absent(&installed);
  }
  const auto is_gpu = [](const kit::Device& device) { return device.kind != kit::DeviceKind::software; };
  if (machine.has_nodes && std::ranges::none_of(findings.devices, is_gpu)) add_absent(nullptr);
  if (findings.devices.empty()) {
    throw kit::Error(ENGINE_REASON_NO_DEVICE, "this machine has no GPU, and no Vulkan driver offers a device");
  }
}

std::unique_ptr<Device> start_device(const kit::Host& host, const Settings& settings, uint32_t index) {
  auto instance = std::make_unique<Instance>(host, settings.loader);
  check(instance->failure(), "starting");
  std::vector<Card> cards = read_cards(host, *instance, settings);
  if (index >= cards.size()) {
    throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT, "Vulkan lists no device " + std::to_string(index));
  }
  Card& card = cards[index];
  if (card.report.problem) throw kit::Error(*card.report.problem);
  warn_if_perhaps_hidden(host, cards, card);
  if (settings.submission_work) card.target.submission_work = *settings.submission_work;
  host.debug("tier: " + std::string(tier_names.at(static_cast<size_t>(card.target.tier))));
  host.announce("vkCreateDevice");
  return std::make_unique<Device>(std::move(instance), std::move(card));
}

}  // namespace engine::vulkan
