#include "plugins/cuda/discovery/machine.hpp"

#include "platform/windows/display_adapters.hpp"

namespace engine::cuda {

std::vector<InstalledCard> read_cards(const std::string& /*root*/) {
  constexpr uint32_t nvidia = 0x10de;
  std::vector<InstalledCard> cards;
  for (const platform::DisplayAdapter& adapter : platform::display_adapters()) {
    if (adapter.vendor != nvidia) continue;
    cards.push_back(adapter.service == "nvlddmkm" ? InstalledCard{adapter.pci_address, "nvidia", adapter.name}
                                                  : InstalledCard{adapter.pci_address});
  }
  return cards;
}

Machine read_machine(const std::string& root) {
  return {.cards = read_cards(root), .visible_devices = read_visible_devices()};
}

}  // namespace engine::cuda
