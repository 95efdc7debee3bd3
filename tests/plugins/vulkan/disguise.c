/* A layer that presents lavapipe as the GTX 1080 Ti of the fake CUDA driver: discrete, with integer dot products, and
 * without shaderFloat16, 16-bit storage or cooperative matrices. DISGUISE_FAULT names one further flaw, and after
 * DISGUISE_ALLOCATIONS allocations the memory is full. It serves one instance and one device at a time. Named as a
 * driver, it crashes. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

#include "truncation.h"

#define SMALL_ALLOCATION (1 << 20)

static VkInstance instance;
static PFN_vkGetInstanceProcAddr next_instance_call;
static PFN_vkGetDeviceProcAddr next_device_call;
static PFN_vkGetPhysicalDeviceProperties2 next_properties;
static PFN_vkGetPhysicalDeviceFeatures2 next_features;
static PFN_vkEnumerateDeviceExtensionProperties next_extensions;
static VkPhysicalDevice first_card;

#define NEXT(device, name) ((PFN_##name)next_device_call(device, #name))
#define EACH_LINK(head) for (VkBaseOutStructure* link = (void*)(head)->pNext; link != NULL; link = link->pNext)
#define IF_LINK(type, Struct) \
  for (Struct* found = (void*)link; found != NULL && link->sType == VK_STRUCTURE_TYPE_##type; found = NULL)

static int has_fault(const char* name) {
  const char* fault = getenv("DISGUISE_FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

/* These make it a card of another vendor, which keeps all of lavapipe's features. */
static int is_radv(void) { return has_fault("radv") || has_fault("radv_gcn"); }
static int is_amd(void) { return has_fault("amdvlk") || has_fault("amd_proprietary") || is_radv(); }
static int is_intel(void) { return has_fault("intel_xe") || has_fault("intel_xe2"); }
static int is_pascal(void) { return !is_amd() && !is_intel() && !has_fault("truncates"); }

static void record(const char* call) {
  const char* path = getenv("DISGUISE_LOG");
  FILE* log = path != NULL ? fopen(path, "a") : NULL;
  if (log == NULL) return;
  fprintf(log, "%s\n", call);
  fclose(log);
}

static void get_properties_2(VkPhysicalDevice card, VkPhysicalDeviceProperties2* all) {
  next_properties(card, all);
  VkPhysicalDeviceProperties* properties = &all->properties;
  properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  properties->vendorID = is_amd() ? 0x1002 : is_intel() ? 0x8086 : 0x10de;
  strcpy(properties->deviceName, "NVIDIA GeForce GTX 1080 Ti");
  if (has_fault("old_version")) properties->apiVersion = VK_API_VERSION_1_1;
  if (has_fault("few_push_constants")) properties->limits.maxPushConstantsSize = 64;
  if (has_fault("small_limits")) properties->limits.maxComputeWorkGroupCount[0] = 5;
  EACH_LINK(all) {
    IF_LINK(PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT, VkPhysicalDevicePCIBusInfoPropertiesEXT) found->pciBus = 10;
    IF_LINK(PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES, VkPhysicalDeviceShaderIntegerDotProductProperties) {
      found->integerDotProduct4x8BitPackedSignedAccelerated = !has_fault("slow_dot");
    }
    IF_LINK(PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, VkPhysicalDeviceVulkan11Properties) {
      if (has_fault("small_limits")) found->maxMemoryAllocationSize = SMALL_ALLOCATION;
      if (has_fault("tiny_buffers")) found->maxMemoryAllocationSize = SMALL_ALLOCATION / 16;
      if (is_amd() || is_intel()) found->subgroupSize = is_amd() ? 64 : 32;
    }
    IF_LINK(PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES, VkPhysicalDeviceSubgroupSizeControlProperties) {
      if (is_intel()) found->minSubgroupSize = has_fault("intel_xe2") ? 16 : 8;
      if (is_amd()) found->minSubgroupSize = has_fault("radv_gcn") ? 64 : 32;
      if (is_amd() || is_intel()) found->maxSubgroupSize = is_amd() ? 64 : 32;
    }
    IF_LINK(PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES, VkPhysicalDeviceVulkan12Properties) {
      if (has_fault("amdvlk")) found->driverID = VK_DRIVER_ID_AMD_OPEN_SOURCE;
      if (has_fault("amd_proprietary")) found->driverID = VK_DRIVER_ID_AMD_PROPRIETARY;
      if (is_radv()) found->driverID = VK_DRIVER_ID_MESA_RADV;
      if (is_intel()) found->driverID = VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA;
      if (first_card == NULL) first_card = card;
      if (has_fault("two_drivers") && card != first_card) found->driverID = VK_DRIVER_ID_NVIDIA_PROPRIETARY;
    }
  }
}

static void get_properties(VkPhysicalDevice card, VkPhysicalDeviceProperties* properties) {
  VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  get_properties_2(card, &all);
  *properties = all.properties;
}

static void get_features_2(VkPhysicalDevice card, VkPhysicalDeviceFeatures2* all) {
  next_features(card, all);
  if (!is_pascal()) return;
  EACH_LINK(all) {
    IF_LINK(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, VkPhysicalDeviceVulkan11Features) {
      found->storageBuffer16BitAccess = found->uniformAndStorageBuffer16BitAccess = VK_FALSE;
    }
    IF_LINK(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, VkPhysicalDeviceVulkan12Features) {
      found->shaderFloat16 = VK_FALSE;
      if (has_fault("no_addresses")) found->bufferDeviceAddress = VK_FALSE;
    }
  }
}

static VkResult list_extensions(VkPhysicalDevice card, const char* layer, uint32_t* count,
                                VkExtensionProperties* list) {
  static VkExtensionProperties all[1024];
  uint32_t found = 1023, kept = 0;
  const VkResult result = next_extensions(card, layer, &found, all);
  if (result < 0) return result;
  for (uint32_t i = 0; i < found; ++i) {
    const char* name = all[i].extensionName;
    if (!is_pascal() || (!strstr(name, "cooperative_matrix") && !strstr(name, "16bit_storage"))) all[kept++] = all[i];
  }
  if (!has_fault("no_bus_info")) all[kept++] = (VkExtensionProperties){VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, 2};
  if (list == NULL || *count > kept) *count = kept;
  if (list != NULL) memcpy(list, all, *count * sizeof *list);
  return *count < kept ? VK_INCOMPLETE : VK_SUCCESS;
}

static VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                                VkInstance* made) {
  if (has_fault("crash")) raise(SIGSEGV);
  EACH_LINK(info) IF_LINK(LOADER_INSTANCE_CREATE_INFO, VkLayerInstanceCreateInfo) {
    if (found->function != VK_LAYER_LINK_INFO) continue;
    next_instance_call = found->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    found->u.pLayerInfo = found->u.pLayerInfo->pNext;
  }
  const VkResult result = ((PFN_vkCreateInstance)next_instance_call(NULL, "vkCreateInstance"))(info, allocator, made);
  if (result != VK_SUCCESS) return result;
  instance = *made;
  next_properties = (PFN_vkGetPhysicalDeviceProperties2)next_instance_call(instance, "vkGetPhysicalDeviceProperties2");
  next_features = (PFN_vkGetPhysicalDeviceFeatures2)next_instance_call(instance, "vkGetPhysicalDeviceFeatures2");
  next_extensions =
      (PFN_vkEnumerateDeviceExtensionProperties)next_instance_call(instance, "vkEnumerateDeviceExtensionProperties");
  return result;
}

static VkResult create_device(VkPhysicalDevice card, const VkDeviceCreateInfo* info,
                              const VkAllocationCallbacks* allocator, VkDevice* made) {
  if (has_fault("no_device")) return VK_ERROR_INITIALIZATION_FAILED;
  EACH_LINK(info) {
    IF_LINK(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, VkPhysicalDeviceVulkan11Features) {
      if (found->storageBuffer16BitAccess) return VK_ERROR_FEATURE_NOT_PRESENT;
    }
    IF_LINK(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, VkPhysicalDeviceVulkan12Features) {
      if (found->shaderFloat16 && is_pascal()) return VK_ERROR_FEATURE_NOT_PRESENT;
    }
    IF_LINK(LOADER_DEVICE_CREATE_INFO, VkLayerDeviceCreateInfo) {
      if (found->function != VK_LAYER_LINK_INFO) continue;
      next_device_call = found->u.pLayerInfo->pfnNextGetDeviceProcAddr;
      found->u.pLayerInfo = found->u.pLayerInfo->pNext;
    }
  }
  return ((PFN_vkCreateDevice)next_instance_call(instance, "vkCreateDevice"))(card, info, allocator, made);
}

static VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info, const VkAllocationCallbacks* allocator,
                         VkDeviceMemory* made) {
  static long allocations;
  const char* granted = getenv("DISGUISE_ALLOCATIONS");
  const int full = granted != NULL && allocations++ >= strtol(granted, NULL, 10);
  if (full || (has_fault("small_limits") && info->allocationSize > SMALL_ALLOCATION)) {
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  }
  return NEXT(device, vkAllocateMemory)(device, info, allocator, made);
}

static VkResult create_shader(VkDevice device, const VkShaderModuleCreateInfo* info,
                              const VkAllocationCallbacks* allocator, VkShaderModule* made) {
  uint32_t* code = malloc(MOST_GROWTH * info->codeSize);
  if (code == NULL) return VK_ERROR_OUT_OF_HOST_MEMORY;
  VkShaderModuleCreateInfo changed = *info;
  changed.pCode = code;
  changed.codeSize = sizeof *code * truncate_halves(info->pCode, info->codeSize / sizeof *code, code);
  if (changed.codeSize != info->codeSize) record("truncated");
  const VkResult result = NEXT(device, vkCreateShaderModule)(device, &changed, allocator, made);
  free(code);
  return result;
}

static PFN_vkQueueSubmit next_submit;
static PFN_vkBeginCommandBuffer next_begin;
static int dispatched;
static PFN_vkCmdDispatch next_dispatch;

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* submissions, VkFence fence) {
  if (dispatched) record("submit");
  return next_submit(queue, count, submissions, fence);
}

static VkResult begin(VkCommandBuffer commands, const VkCommandBufferBeginInfo* info) {
  if (dispatched) record("record");
  return next_begin(commands, info);
}

static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  dispatched = 1;
  next_dispatch(commands, x, y, z);
}

static VkResult wait(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all, uint64_t timeout) {
  if (dispatched && has_fault("lost")) return VK_ERROR_DEVICE_LOST;
  return NEXT(device, vkWaitForFences)(device, count, fences, all, timeout);
}

#define OFFER(call, function) \
  if (strcmp(name, #call) == 0) return (PFN_vkVoidFunction)(function)

PFN_vkVoidFunction vkGetDeviceProcAddr(VkDevice device, const char* name) {
  next_submit = NEXT(device, vkQueueSubmit);
  next_begin = NEXT(device, vkBeginCommandBuffer);
  next_dispatch = NEXT(device, vkCmdDispatch);
  OFFER(vkAllocateMemory, allocate);
  if (has_fault("truncates")) OFFER(vkCreateShaderModule, create_shader);
  OFFER(vkQueueSubmit, submit);
  OFFER(vkBeginCommandBuffer, begin);
  OFFER(vkCmdDispatch, dispatch);
  OFFER(vkWaitForFences, wait);
  return next_device_call(device, name);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance asking, const char* name) {
  OFFER(vkCreateInstance, create_instance);
  OFFER(vkCreateDevice, create_device);
  OFFER(vkGetPhysicalDeviceProperties, get_properties);
  OFFER(vkGetPhysicalDeviceProperties2, get_properties_2);
  OFFER(vkGetPhysicalDeviceFeatures2, get_features_2);
  OFFER(vkEnumerateDeviceExtensionProperties, list_extensions);
  return next_instance_call != NULL ? next_instance_call(asking, name) : NULL;
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  (void)version;
  return raise(SIGSEGV);
}
