#include "plugins/vulkan/driver/instance.hpp"

#include <algorithm>

#include "platform/names.hpp"
#include "platform/shared_library.hpp"

namespace engine::vulkan {
namespace {

constexpr uint32_t start_seconds = 30;  // a card that was asleep has to start first

// The text between two markers, or up to the end; empty without the first.
std::string between(const std::string& text, const std::string& opening, const std::string& closing) {
  const size_t found = text.find(opening);
  if (found == std::string::npos) return {};
  const size_t start = found + opening.size();
  return text.substr(start, text.find(closing, start) - start);
}

[[noreturn]] void refuse_loader(const std::string& message) {
  throw kit::Error("no_loader", message,
                   platform::is_windows
                       ? "Install the GPU's driver from its maker, which brings the Vulkan loader."
                       : "Install the Vulkan loader: libvulkan1 on Debian and Ubuntu, vulkan-loader on Fedora.");
}

platform::SharedLibrary open_loader(const std::string& path) {
  try {
    return platform::SharedLibrary(path);
  } catch (const platform::LoadError& error) {
    refuse_loader(std::string("the Vulkan loader ") + error.what());
  }
}

}  // namespace

Instance::Instance(const kit::Host& host, const std::string& loader_path) : host_(host) {
  host.announce("loading the Vulkan loader");
  const platform::SharedLibrary library = open_loader(loader_path);
  find_ = reinterpret_cast<PFN_vkGetInstanceProcAddr>(library.find("vkGetInstanceProcAddr"));
  if (find_ == nullptr) refuse_loader(loader_path + " is not a Vulkan loader");
  uint32_t version = VK_API_VERSION_1_0;
  if (const auto ask = find<PFN_vkEnumerateInstanceVersion>("vkEnumerateInstanceVersion")) ask(&version);
  loader_ = {"Vulkan loader", library.path().string(), version_text(version)};
  if (version < VK_API_VERSION_1_2) {
    throw kit::Error("loader_too_old", loader_.path + " offers Vulkan " + loader_.version + ", and 1.2 is needed",
                     "Update the Vulkan loader.");
  }
  create(VK_API_VERSION_1_3);
  if (failure_ != VK_SUCCESS) return;

#define FIND(name) calls_.name = find<PFN_##name>(#name);
  ENGINE_VULKAN_INSTANCE_CALLS(FIND)
#undef FIND
  host.announce("vkEnumeratePhysicalDevices", start_seconds);
  devices_ = enumerate<VkPhysicalDevice>([&](uint32_t* count, VkPhysicalDevice* devices) {
    failure_ = std::min(calls_.vkEnumeratePhysicalDevices(instance_, count, devices), VK_SUCCESS);
    if (failure_ != VK_SUCCESS) *count = 0;
  });
}

Instance::~Instance() {
  if (instance_ != VK_NULL_HANDLE) calls_.vkDestroyInstance(instance_, nullptr);
}

void Instance::create(uint32_t version) {
  const VkDebugUtilsMessengerCreateInfoEXT messenger{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_VERBOSE_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_INFO_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT,
      .pfnUserCallback = [](VkDebugUtilsMessageSeverityFlagBitsEXT severity, VkDebugUtilsMessageTypeFlagsEXT,
                            const VkDebugUtilsMessengerCallbackDataEXT* data, void* self) noexcept -> VkBool32 {
        if (data->pMessage == nullptr) return VK_FALSE;
        static_cast<Instance*>(self)->hear(severity == VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT, data->pMessage);
        return VK_FALSE;
      },
      .pUserData = this};
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pApplicationName = "engine", .apiVersion = version};
  const char* extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;  // the loader itself provides it
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pNext = &messenger,
                                  .pApplicationInfo = &application,
                                  .enabledExtensionCount = 1,
                                  .ppEnabledExtensionNames = &extension};
  host_.announce("vkCreateInstance", start_seconds);
  VkInstance instance = VK_NULL_HANDLE;
  failure_ = find<PFN_vkCreateInstance>("vkCreateInstance")(&info, nullptr, &instance);
  if (failure_ == VK_SUCCESS) instance_ = instance;
}

// Each driver and layer is announced as the loader turns to it, so that a crash is put down to the right one.
void Instance::hear(bool is_error, const std::string& message) {
  const std::lock_guard lock(log_mutex_);
  const auto announce = [&](const std::string& subject) {
    host_.announce(("vkCreateInstance, after loading " + subject).c_str(), start_seconds);
  };
  if (const std::string manifest = between(message, "Found ICD manifest file ", ", version"); !manifest.empty()) {
    log_.manifests.push_back(manifest);
    announce("the driver " + manifest);
  } else if (const std::string layer = between(message, "Loading layer library ", "\n"); !layer.empty()) {
    // All are loaded before the first is called.
    layers_ += (layers_.empty() ? "" : ", ") + layer;
    announce("the layers " + layers_);
  } else if (is_error) {
    log_.errors.push_back(message);
    host_.debug("the loader said: " + message);
  }
}

}  // namespace engine::vulkan
