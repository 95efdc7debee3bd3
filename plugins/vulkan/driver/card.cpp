#include "plugins/vulkan/driver/card.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>

namespace engine::vulkan {
namespace {

using Names = std::vector<std::string>;

constexpr uint32_t intel_id = 0x8086;

std::string joined(const Names& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

void require(Names& missing, bool present, const char* name) {
  if (!present) missing.emplace_back(name);
}

Names as_causes(Names missing) {
  for (std::string& name : missing) name.insert(0, "missing ");
  return missing;
}

kit::DeviceKind kind_of(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_CPU) return kit::DeviceKind::software;
  return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? kit::DeviceKind::discrete_gpu : kit::DeviceKind::integrated_gpu;
}

class CardReader {
 public:
  CardReader(const Instance& instance, Card& card) : instance_(instance), calls_(instance.calls()), card_(card) {}

  void read(std::optional<Tier> highest) {
    calls_.vkGetPhysicalDeviceProperties(card_.handle, &card_.properties);
    card_.report.name = card_.properties.deviceName;
    card_.report.kind = kind_of(card_.properties.deviceType);
    const std::string version = version_text(card_.properties.apiVersion);
    if (card_.properties.apiVersion < VK_API_VERSION_1_2) {
      return refuse("version_too_old", " offers Vulkan " + version + ", and 1.2 is needed");
    }
    query();
    read_identity();
    read_memory();
    read_limits();
    if (const Names missing = missing_for_base(); !missing.empty()) {
      return refuse("missing_feature", " is missing " + joined(missing));
    }
    choose_tier(highest);
    card_.target.submission_work = submission_work();
    card_.report.step_tokens = card_.target.tier == Tier::cooperative_matrix && is_discrete() ? 2048 : 512;
    describe("vulkan", version);
    describe("driver", std::string(properties_12_.driverName) + " " + properties_12_.driverInfo);
    describe("subgroup_size", std::to_string(card_.target.subgroup));
    describe("shared_bytes", std::to_string(card_.target.shared_bytes));
  }

 private:
  bool has(const char* extension) const { return card_.extensions.contains(extension); }
  bool has_promoted(const char* name) const { return card_.properties.apiVersion >= VK_API_VERSION_1_3 || has(name); }
  bool is_discrete() const { return card_.report.kind == kit::DeviceKind::discrete_gpu; }
  bool is_software() const { return card_.report.kind == kit::DeviceKind::software; }
  void describe(const char* name, const std::string& value) { card_.report.capabilities.push_back({name, value}); }

  void refuse(const char* reason, const std::string& finding) {
    card_.report.problem = {reason, card_.report.name + finding, "Update the card's driver, or use another --backend."};
  }

  void query() {
    const auto list = [&](uint32_t* count, VkExtensionProperties* extensions) {
      check(calls_.vkEnumerateDeviceExtensionProperties(card_.handle, nullptr, count, extensions),
            "listing extensions");
    };
    for (const auto& extension : enumerate<VkExtensionProperties>(list))
      card_.extensions.insert(extension.extensionName);

    VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    chain(properties, properties_11_);
    chain(properties, properties_12_);
    chain(features, features_12_);
    if (has(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) chain(properties, bus_);
    if (has(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) chain(properties, nvidia_cores_);
    if (has(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) chain(properties, amd_cores_);
    if (has_promoted(VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) chain(properties, buffers_);
    if (has_promoted(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
      chain(properties, sizes_);
      chain(features, size_features_);
    }
    if (has_promoted(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
      chain(properties, dots_);
      chain(features, dot_features_);
    }
    calls_.vkGetPhysicalDeviceProperties2(card_.handle, &properties);
    calls_.vkGetPhysicalDeviceFeatures2(card_.handle, &features);
  }

  void read_identity() {
    card_.driver = properties_12_.driverID;
    std::copy_n(properties_11_.deviceUUID, VK_UUID_SIZE, card_.report.uuid.begin());
    card_.report.priority = 50;
    card_.report.page_sizes = 32 | 64 | 128 | 256;
    if (!has(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) return;
    std::array<char, 40> text{};
    std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", bus_.pciDomain, bus_.pciBus, bus_.pciDevice,
                  bus_.pciFunction);
    card_.report.pci_address = text.data();
  }

  // Only the largest heap counts: a second local one is a window onto the first.
  void read_memory() {
    VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    if (has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) chain(memory, budget);
    calls_.vkGetPhysicalDeviceMemoryProperties2(card_.handle, &memory);
    card_.memory = memory.memoryProperties;
    for (uint32_t i = 0; i < card_.memory.memoryHeapCount; ++i) {
      const VkMemoryHeap& heap = card_.memory.memoryHeaps[i];
      if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) == 0 || heap.size <= card_.report.total_bytes) continue;
      const uint64_t allowed = budget.heapBudget[i] > 0 ? budget.heapBudget[i] : heap.size;
      card_.report.total_bytes = heap.size;
      card_.report.free_bytes = allowed - std::min(allowed, budget.heapUsage[i]);
    }
  }

  // The shaders are shaped for 32 lanes. Intel's lanes share one register file, which at 32 leaves each too few.
  uint32_t choose_subgroup_size() const {
    const uint32_t wished = card_.properties.vendorID == intel_id ? 16 : 32;
    const bool offered = sizes_.minSubgroupSize <= wished && wished <= sizes_.maxSubgroupSize;
    return card_.sets_subgroup_size && offered ? wished : properties_11_.subgroupSize;
  }

  void read_limits() {
    const VkPhysicalDeviceLimits& limits = card_.properties.limits;
    Target& target = card_.target;
    card_.full_subgroups = size_features_.computeFullSubgroups != 0;
    card_.sets_subgroup_size = size_features_.subgroupSizeControl != 0 &&
                               (sizes_.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
    target.subgroup = choose_subgroup_size();
    uint32_t threads = std::min({limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0], 1024U});
    if (card_.sets_subgroup_size) {
      threads = std::min<uint64_t>(threads, uint64_t{sizes_.maxComputeWorkgroupSubgroups} * target.subgroup);
    }
    // A CPU runs a workgroup's subgroups in turn, so it gains nothing from many.
    target.most_threads = std::bit_floor(is_software() ? std::min(threads, 128U) : threads);
    target.most_workgroups = limits.maxComputeWorkGroupCount[0];
    target.shared_bytes = limits.maxComputeSharedMemorySize;
    target.cores = std::max(nvidia_cores_.shaderSMCount, amd_cores_.activeComputeUnitCount);
    if (target.cores == 0) target.cores = is_discrete() ? 32 : 8;
    // Shaders index within a buffer in 32 bits.
    target.largest_buffer = std::min<uint64_t>(properties_11_.maxMemoryAllocationSize, UINT32_MAX);
    if (buffers_.maxBufferSize > 0) target.largest_buffer = std::min(target.largest_buffer, buffers_.maxBufferSize);
  }

  // Under half a second on the slowest card of each class. Watchdogs allow two.
  uint64_t submission_work() const {
    const uint64_t work = (card_.target.tier == Tier::cooperative_matrix ? 8 : 2) * uint64_t{1'000'000'000};
    return work * card_.target.cores * (is_discrete() ? 2 : 1);
  }

  // A family without graphics leaves the desktop its own queue.
  bool find_queue() {
    const auto families = enumerate<VkQueueFamilyProperties>([&](uint32_t* count, VkQueueFamilyProperties* found) {
      calls_.vkGetPhysicalDeviceQueueFamilyProperties(card_.handle, count, found);
    });
    for (const VkQueueFlags mask : {VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT, +VK_QUEUE_COMPUTE_BIT}) {
      for (uint32_t i = 0; i < families.size(); ++i) {
        if ((families[i].queueFlags & mask) != VK_QUEUE_COMPUTE_BIT) continue;
        card_.queue_family = i;
        card_.has_timestamps = families[i].timestampValidBits > 0;
        return true;
      }
    }
    return false;
  }

  Names missing_for_base() {
    const VkSubgroupFeatureFlags operations =
        (properties_11_.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0
            ? properties_11_.subgroupSupportedOperations
            : 0;
    Names missing;
    require(missing, find_queue(), "a compute queue");
    require(missing, features_12_.bufferDeviceAddress != 0, "bufferDeviceAddress");
    require(missing, (operations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT) != 0, "subgroup arithmetic");
    require(missing, (operations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0, "subgroup shuffles");
    require(missing, card_.target.subgroup >= 4, "subgroups of 4 or more");
    require(missing, card_.target.shared_bytes >= 32768, "32 KiB of shared memory");
    return missing;
  }

  // An emulated dot product is slower than floats. A software device emulates everything, and is there for tests.
  Names missing_for_integer_dot() const {
    if (dot_features_.shaderIntegerDotProduct == 0) return {"shaderIntegerDotProduct"};
    if (dots_.integerDotProduct4x8BitPackedSignedAccelerated != 0 || is_software()) return {};
    return {"integerDotProduct4x8BitPackedSignedAccelerated"};
  }

  // Why the driver's offer of cooperative matrices is not taken up unasked, if it is not.
  const char* doubt_about_matrices() const {
    if (!has("VK_KHR_cooperative_matrix")) return nullptr;
    if (card_.driver == VK_DRIVER_ID_AMD_PROPRIETARY || card_.driver == VK_DRIVER_ID_AMD_OPEN_SOURCE) {
      return "AMD's own drivers also offer it on cards without matrix units";
    }
    // Xe2 is the first without subgroups of 8.
    if (card_.properties.vendorID == intel_id && sizes_.minSubgroupSize < 16) {
      return "Intel GPUs before Xe2 run it badly";
    }
    return nullptr;
  }

  Names missing_for_cooperative_matrix() {
    Names missing;
    require(missing, features_12_.shaderFloat16 != 0, "shaderFloat16");
    require(missing, features_12_.vulkanMemoryModel != 0, "vulkanMemoryModel");
    require(missing, features_12_.vulkanMemoryModelDeviceScope != 0, "vulkanMemoryModelDeviceScope");
    require(missing, card_.full_subgroups, "computeFullSubgroups");
    require(missing, has("VK_KHR_cooperative_matrix"), "VK_KHR_cooperative_matrix");
#ifdef ENGINE_COOPERATIVE_MATRIX
    if (missing.empty()) require(missing, find_matrix_shape(), "a matrix shape with f16 operands and f32 sums");
#else
    missing.emplace_back("shaders that this build's glslc or headers were too old for");
#endif
    return missing;
  }

#ifdef ENGINE_COOPERATIVE_MATRIX
  // The largest whose sides divide the 16 elements that heads are padded to, and whose rows each get a lane.
  bool find_matrix_shape() {
    using Shape = VkCooperativeMatrixPropertiesKHR;
    const auto list = instance_.find<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
        "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    if (list == nullptr) return false;
    const uint32_t lanes = card_.target.subgroup;
    const auto fits = [](uint32_t side) { return side == 8 || side == 16; };
    MatrixShape& best = card_.target.matrix;
    for (const Shape& shape : enumerate<Shape>([&](uint32_t* count, Shape* found) { list(card_.handle, count, found); },
                                               {VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR})) {
      const bool typed = shape.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && shape.BType == shape.AType &&
                         shape.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && shape.ResultType == shape.CType;
      const bool sized = fits(shape.MSize) && fits(shape.NSize) && fits(shape.KSize) && shape.MSize <= lanes &&
                         lanes <= 4 * shape.MSize;
      if (typed && sized && shape.scope == VK_SCOPE_SUBGROUP_KHR &&
          shape.MSize * shape.NSize * shape.KSize > best.m * best.n * best.k) {
        best = {shape.MSize, shape.NSize, shape.KSize};
      }
    }
    // Mesa's software matrices are right only where a row has exactly one lane.
    return best.m > 0 && (card_.driver != VK_DRIVER_ID_MESA_LLVMPIPE || best.m == lanes);
  }
#endif

  // A doubted driver is not even asked for its matrix shapes, since some crash in that call.
  Names causes_against_matrices(bool asked_for) {
    const char* doubt = asked_for ? nullptr : doubt_about_matrices();
    if (doubt == nullptr) return as_causes(missing_for_cooperative_matrix());
    return {std::string("held back: ") + doubt + "; --option vulkan.tier=cooperative_matrix uses it anyway"};
  }

  void choose_tier(std::optional<Tier> named) {
    const auto highest = static_cast<size_t>(named.value_or(Tier::cooperative_matrix));
    const std::array<Names, 3> against{Names{}, as_causes(missing_for_integer_dot()),
                                       causes_against_matrices(named == Tier::cooperative_matrix)};
    size_t tier = 0;
    while (tier < highest && against[tier + 1].empty()) ++tier;
    card_.target.tier = static_cast<Tier>(tier);
    describe("tier", std::string(tier_names[tier]));
    for (size_t above = tier + 1; above < against.size(); ++above) {
      Names causes = against[above];
      if (causes.empty()) causes = {above > highest ? "capped by the option tier" : "needs integer_dot"};
      describe(("no_" + std::string(tier_names[above])).c_str(), joined(causes));
    }
    if (card_.target.tier != Tier::cooperative_matrix) return;
    const auto [m, n, k] = card_.target.matrix;
    describe("matrix_shape", std::to_string(m) + "x" + std::to_string(n) + "x" + std::to_string(k));
  }

  [[maybe_unused]] const Instance& instance_;
  const InstanceCalls& calls_;
  Card& card_;
  VkPhysicalDeviceVulkan11Properties properties_11_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties properties_12_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan12Features features_12_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDevicePCIBusInfoPropertiesEXT bus_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia_cores_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd_cores_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceMaintenance4Properties buffers_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlFeatures size_features_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductProperties dots_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot_features_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
};

}  // namespace

Card read_card(const Instance& instance, VkPhysicalDevice handle, std::optional<Tier> highest) {
  Card card{.handle = handle};
  CardReader(instance, card).read(highest);
  return card;
}

}  // namespace engine::vulkan
