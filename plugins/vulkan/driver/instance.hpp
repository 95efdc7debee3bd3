#pragma once

#include <engine/kit/plugin.hpp>
#include <mutex>

#include "plugins/vulkan/driver/api.hpp"

namespace engine::vulkan {

/// What the loader said while it looked for drivers. Its result code is the same for a dozen causes.
struct LoaderLog {
  std::vector<std::string> manifests;
  std::vector<std::string> errors;
};

class Instance {
 public:
  /// Throws `no_loader` or `loader_too_old`. A bare name is left to the system's search. If no driver starts, `failure`
  /// says so and there are no devices.
  Instance(const kit::Host& host, const std::string& loader_path);
  ~Instance();
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  const InstanceCalls& calls() const { return calls_; }
  const kit::Library& loader() const { return loader_; }
  const LoaderLog& log() const { return log_; }
  VkResult failure() const { return failure_; }
  const std::vector<VkPhysicalDevice>& devices() const { return devices_; }

  template <typename Function>
  Function find(const char* name) const {
    return reinterpret_cast<Function>(find_(instance_, name));
  }

 private:
  void create(uint32_t version);
  void hear(bool is_error, const std::string& message);

  kit::Host host_;
  PFN_vkGetInstanceProcAddr find_ = nullptr;
  kit::Library loader_;
  std::mutex log_mutex_;
  LoaderLog log_;
  std::string layers_;
  VkInstance instance_ = VK_NULL_HANDLE;
  InstanceCalls calls_;
  VkResult failure_ = VK_SUCCESS;
  std::vector<VkPhysicalDevice> devices_;
};

}  // namespace engine::vulkan
