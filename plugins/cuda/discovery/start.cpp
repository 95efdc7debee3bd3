#include "plugins/cuda/discovery/start.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <set>
#include <sstream>

#include "plugins/cuda/discovery/driver_start.hpp"
#include "plugins/cuda/discovery/library_search.hpp"
#include "plugins/cuda/discovery/library_shelf.hpp"
#include "plugins/cuda/driver/started_gpu.hpp"

namespace engine::cuda {
namespace {

constexpr int32_t vendor_priority = 100;
constexpr uint32_t page_tokens = 64;
constexpr uint32_t best_step_tokens = 4096;  // weights are expanded for cuBLAS once a step
constexpr uint32_t context_seconds = 30;

// Takes one card from its number to a running Gpu, noting on the way all that a report says of it.
class CardStarter {
 public:
  CardStarter(const kit::Host& host, const Settings& settings, const StartedDriver& driver, LibraryShelf& shelf,
              kit::Findings& findings)
      : host_(host), settings_(settings), driver_(driver), shelf_(shelf), findings_(findings) {}

  /// Adds the card to the findings, and throws if it cannot be used.
  std::unique_ptr<Gpu> start(int index) {
    kit::Device& device = findings_.devices.emplace_back(kit::Device{.kind = kit::DeviceKind::discrete_gpu,
                                                                     .name = "NVIDIA GPU",
                                                                     .priority = vendor_priority,
                                                                     .page_sizes = page_tokens,
                                                                     .step_tokens = best_step_tokens});
    host_.announce("cuDeviceGetAttribute");
    GpuSetup setup{driver_.calls};
    check(driver_.calls.get(&setup.device, index), "finding a card");
    const Platform platform{identify(index, setup.device, device), driver_.version, host_.data_folder()};
    if (const auto problem = check_card(platform.card)) throw kit::Error(*problem);

    const Choice nvrtc = choose_nvrtc(platform);
    setup.toolchain = {nvrtc.library.path, nvrtc.library.version, real_path(nvrtc.library.path), nvrtc.code};
    // Hopper's form of bulk copies does not suit the later cards that would finish its PTX.
    const int instructions = nvrtc.code.ptx && nvrtc.code.architecture == 90 ? 80 : nvrtc.code.architecture;
    setup.target = cap_target({tier_of(instructions), read(attribute::multiprocessors, setup.device),
                               read(attribute::block_shared_bytes, setup.device)},
                              settings_.tier);
    setup.blas_path = choose_optional(Component::cublas, platform);
    setup.random_path = choose_optional(Component::curand, platform);
    device.capabilities.insert(device.capabilities.end(),
                               {{"multiprocessors", std::to_string(setup.target.multiprocessors)},
                                {"block_shared_bytes", std::to_string(setup.target.block_shared_bytes)},
                                {"tier", std::to_string(setup.target.tier)},
                                {"code", nvrtc.code.name()}});

    std::unique_ptr<Gpu> gpu = create_context(platform.card, std::move(setup), device);
    if (const auto problem = check_free_memory(platform.card, device.free_bytes, device.total_bytes)) {
      throw kit::Error(*problem);
    }
    try_code(nvrtc, platform);
    return gpu;
  }

 private:
  int read(int attribute, int handle) const {
    int value = 0;
    check(driver_.calls.attribute(&value, attribute, handle), "reading a card's attributes");
    return value;
  }

  Card identify(int index, int handle, kit::Device& device) const {
    const DriverCalls& calls = driver_.calls;
    char text[256] = {};
    check(calls.name(text, sizeof text - 1, handle), "reading a card's name");
    device.name = text;
    if (calls.pci_address(text, sizeof text - 1, handle) == 0) {
      device.pci_address = text;
      for (char& digit : device.pci_address) digit = static_cast<char>(std::tolower(static_cast<unsigned char>(digit)));
    }
    if (Uuid uuid{}; calls.uuid(&uuid, handle) == 0) std::copy_n(uuid.bytes, device.uuid.size(), device.uuid.begin());
    size_t total = 0;
    check(calls.total_memory(&total, handle), "reading a card's memory");
    device.total_bytes = total;
    if (read(attribute::integrated, handle) != 0) device.kind = kit::DeviceKind::integrated_gpu;

    const int architecture = 10 * read(attribute::major_capability, handle) + read(attribute::minor_capability, handle);
    device.capabilities = {{"architecture", describe_architecture(architecture)}};
    return {index, device.name, architecture, read(attribute::compute_mode, handle)};
  }

  Choice choose_nvrtc(const Platform& platform) {
    const auto verdict = shelf_.choose(Component::nvrtc, platform);
    if (const auto* problem = std::get_if<kit::Problem>(&verdict)) throw kit::Error(*problem);
    const auto& nvrtc = std::get<Choice>(verdict);
    note(Component::nvrtc, nvrtc.library);
    if (nvrtc.code.ptx) warn(explain_ptx(nvrtc.library, nvrtc.code, platform));
    return nvrtc;
  }

  std::string choose_optional(Component component, const Platform& platform) {
    if (shelf_.option(component) == "") return {};
    const auto verdict = shelf_.choose(component, platform);
    if (const auto* problem = std::get_if<kit::Problem>(&verdict)) {
      warn(*problem);
      return {};
    }
    note(component, std::get<Choice>(verdict).library);
    return std::get<Choice>(verdict).library.path;
  }

  std::unique_ptr<Gpu> create_context(const Card& card, GpuSetup setup, kit::Device& device) const try {
    host_.announce("cuDevicePrimaryCtxRetain", context_seconds);
    std::unique_ptr<Gpu> gpu = make_gpu(host_, std::move(setup));
    size_t free = 0;
    size_t total = 0;
    check(driver_.calls.memory_info(&free, &total), "reading the free memory");
    device.free_bytes = free;
    return gpu;
  } catch (const kit::Error& error) {
    throw kit::Error(explain_failed_context(card, error.problem()));
  }

  void try_code(const Choice& nvrtc, const Platform& platform) const {
    const std::string image = shelf_.trial_image(nvrtc);
    host_.announce("cuModuleLoadData", context_seconds);
    ModuleHandle module = nullptr;
    const Result result = image.empty() ? result::invalid_image : driver_.calls.load_module(&module, image.data());
    if (result != 0) throw kit::Error(explain_rejected_code(nvrtc.library, nvrtc.code, platform, result));
    driver_.calls.unload_module(module);
  }

  // Cards of one kind share their libraries and warnings.
  void note(Component component, const Installation& library) {
    auto& noted = findings_.libraries;
    if (std::any_of(noted.begin(), noted.end(), [&](const auto& other) { return other.path == library.path; })) return;
    noted.push_back({key_of(component), library.path, version_text(library.version)});
  }

  void warn(const kit::Problem& problem) {
    auto& given = findings_.warnings;
    if (std::any_of(given.begin(), given.end(), [&](const auto& other) { return other.message == problem.message; }))
      return;
    given.push_back(problem);
  }

  const kit::Host& host_;
  const Settings& settings_;
  const StartedDriver& driver_;
  LibraryShelf& shelf_;
  kit::Findings& findings_;
};

// They follow the visible cards, which so keep the driver's numbers.
void add_hidden_cards(const Settings& settings, std::vector<kit::Device>& devices) {
  const std::optional<std::string> visible = read_visible_devices();
  if (!visible) return;
  for (const InstalledCard& card : read_cards(settings.root)) {
    const auto is_it = [&](const kit::Device& device) { return device.pci_address == card.pci_address; };
    if (card.bound_driver != "nvidia" || std::any_of(devices.begin(), devices.end(), is_it)) continue;
    const std::string name = card.name.empty() ? "NVIDIA GPU" : card.name;
    devices.push_back({.kind = kit::DeviceKind::discrete_gpu,
                       .name = name,
                       .pci_address = card.pci_address,
                       .hidden = true,
                       .problem = explain_hidden(name + " at " + card.pci_address, *visible)});
  }
}

// The list ends at its first entry that names no card.
size_t count_named_cards(const std::string& visible, size_t cards) {
  std::set<std::string> named;
  std::istringstream list(visible);
  for (std::string entry; std::getline(list >> std::ws, entry, ',');) {
    size_t index = cards;
    std::from_chars(entry.data(), entry.data() + entry.size(), index);
    if (index >= cards && !entry.starts_with("GPU-")) break;
    named.insert(entry);
  }
  return named.size();
}

// Only the driver knows which card has which number. Without it, a list that leaves out any may mean each.
void add_cards_that_may_be_hidden(const Settings& settings, std::vector<kit::Device>& devices) {
  add_hidden_cards(settings, devices);
  const size_t named = count_named_cards(read_visible_devices().value_or(""), devices.size());
  if (named >= devices.size()) devices.clear();
  if (named == 0) return;
  for (kit::Device& device : devices) device.problem->message += " or another card; only the driver could tell which";
}

}  // namespace

void list_devices(const kit::Host& host, const kit::Options& options, kit::Findings& findings) {
  const Settings settings = read_settings(options);
  StartedDriver driver;
  try {
    driver = start_driver(host, settings, findings.libraries);
  } catch (const kit::Error& error) {
    // A driver that fails for another reason must not let the cards come back through another backend.
    if (error.problem().reason == "hidden_device") {
      add_hidden_cards(settings, findings.devices);
    } else {
      add_cards_that_may_be_hidden(settings, findings.devices);
    }
    throw;
  }

  LibraryShelf shelf(host, settings);
  CardStarter starter(host, settings, driver, shelf, findings);
  for (int index = 0; index < driver.cards; ++index) {
    try {
      const std::unique_ptr<Gpu> gpu = starter.start(index);
      host.announce("cuDevicePrimaryCtxRelease", context_seconds);
    } catch (const kit::Error& error) {
      findings.devices.back().problem = error.problem();
    }
  }
  add_hidden_cards(settings, findings.devices);
}

std::unique_ptr<Gpu> start_gpu(const kit::Host& host, const kit::Options& options, uint32_t device) {
  const Settings settings = read_settings(options);
  kit::Findings findings;
  const StartedDriver driver = start_driver(host, settings, findings.libraries);
  if (device >= static_cast<uint32_t>(driver.cards)) {
    const std::string id = "cuda:" + std::to_string(device);
    if (const auto visible = read_visible_devices()) throw kit::Error(explain_hidden(id, *visible));
    throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT, "there is no " + id);
  }
  LibraryShelf shelf(host, settings);
  return CardStarter(host, settings, driver, shelf, findings).start(static_cast<int>(device));
}

}  // namespace engine::cuda
