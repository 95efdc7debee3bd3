#include "platform/windows/display_adapters.hpp"

#include "platform/windows/win32.hpp"
// This needs the one above.
#include <setupapi.h>

#include <array>
#include <charconv>
#include <cstdio>

namespace engine::platform {
namespace {

template <typename Value>
Value property(HDEVINFO devices, SP_DEVINFO_DATA& device, DWORD which) {
  Value value{};
  SetupDiGetDeviceRegistryPropertyW(devices, &device, which, nullptr, reinterpret_cast<BYTE*>(&value), sizeof value,
                                    nullptr);
  return value;
}

// A list comes with a zero after each of its texts.
std::string text_property(HDEVINFO devices, SP_DEVINFO_DATA& device, DWORD which) {
  const auto units = property<std::array<wchar_t, 2048>>(devices, device, which);
  const std::wstring_view all(units.data(), units.size());
  return narrow(all.substr(0, all.find_last_not_of(L'\0') + 1));
}

std::string pci_address(DWORD segment_and_bus, DWORD slot_and_function) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%04lx:%02lx:%02lx.%lx", segment_and_bus >> 8, segment_and_bus & 0xFF,
                slot_and_function >> 16, slot_and_function & 0xFFFF);
  return text.data();
}

}  // namespace

std::vector<DisplayAdapter> display_adapters() {
  // A card without a driver may be in no setup class, so it is known by its PCI class, as in PCI\VEN_10DE&CC_0300.
  const HDEVINFO devices = SetupDiGetClassDevsW(nullptr, L"PCI", nullptr, DIGCF_PRESENT | DIGCF_ALLCLASSES);
  if (devices == INVALID_HANDLE_VALUE) return {};
  const std::unique_ptr<void, decltype(&SetupDiDestroyDeviceInfoList)> owner(devices, SetupDiDestroyDeviceInfoList);

  std::vector<DisplayAdapter> adapters;
  SP_DEVINFO_DATA device{.cbSize = sizeof device};
  for (DWORD index = 0; SetupDiEnumDeviceInfo(devices, index, &device) != 0; ++index) {
    constexpr std::string_view vendor_mark = "VEN_";
    const std::string identifiers = text_property(devices, device, SPDRP_COMPATIBLEIDS);
    const size_t vendor = identifiers.find(vendor_mark);
    if (vendor == std::string::npos || identifiers.find("CC_03") == std::string::npos) continue;
    DisplayAdapter& adapter = adapters.emplace_back(
        DisplayAdapter{.pci_address = pci_address(property<DWORD>(devices, device, SPDRP_BUSNUMBER),
                                                  property<DWORD>(devices, device, SPDRP_ADDRESS)),
                       .name = text_property(devices, device, SPDRP_DEVICEDESC),
                       .service = text_property(devices, device, SPDRP_SERVICE)});
    const char* digits = identifiers.data() + vendor + vendor_mark.size();
    std::from_chars(digits, identifiers.data() + identifiers.size(), adapter.vendor, 16);
  }
  return adapters;
}

}  // namespace engine::platform
