#include "plugins/vulkan/driver/pipelines.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <utility>

#include "plugins/vulkan/driver/shader_table.hpp"

namespace engine::vulkan {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t first_matrix_constant = 30;             // see cooperative.glsl
constexpr uintmax_t largest_cache = uintmax_t{128} << 20;  // beyond this it holds mostly what old versions compiled
constexpr size_t checksum_size = 20;

std::string checksum(std::string_view bytes) {
  std::string digits = std::to_string(XXH64(bytes.data(), bytes.size(), 0));
  return digits.insert(0, checksum_size - digits.size(), '0');
}

fs::path cache_file_for(const kit::Host& host, const VkPhysicalDeviceProperties& properties) {
  if (host.cache_folder().empty()) return {};
  std::string identity(std::begin(properties.pipelineCacheUUID), std::end(properties.pipelineCacheUUID));
  identity += std::to_string(properties.vendorID) + " " + std::to_string(properties.deviceID);
  return fs::path(host.cache_folder()) / ("pipelines-" + checksum(identity));
}

// Drivers have been known to crash on a damaged cache, so they get none without its checksum.
std::string read_cache(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size < checksum_size || size > largest_cache) return {};
  std::string content(size, '\0');
  std::ifstream(path, std::ios::binary).read(content.data(), static_cast<std::streamsize>(size));
  std::string data = content.substr(checksum_size);
  return content.starts_with(checksum(data)) ? data : std::string();
}

// A software device takes a third of a second to compile each matrix product that is unrolled, and gains nothing.
void forbid_unrolling(std::vector<uint32_t>& words) {
  constexpr size_t header_words = 5;
  constexpr uint32_t loop_merge = 246, unroll = 1, dont_unroll = 2;
  for (size_t i = header_words; i < words.size(); i += words[i] >> 16) {
    if ((words[i] & 0xFFFF) == loop_merge && words[i + 3] == unroll) words[i + 3] = dont_unroll;
  }
}

}  // namespace

Pipelines::Pipelines(const Device& device, const kit::Host& host)
    : device_(device), host_(host), cache_file_(cache_file_for(host, device.card().properties)) {
  const DeviceCalls& calls = device.calls();
  const std::string data = read_cache(cache_file_);
  saved_bytes_ = data.size();
  host.debug("read " + std::to_string(data.size()) + " bytes of pipeline cache");
  cache_ = device.make(calls.vkCreatePipelineCache, calls.vkDestroyPipelineCache,
                       {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, nullptr, 0, data.size(), data.data()},
                       "reading the pipeline cache");
  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, push_constant_bytes};
  layout_ = device.make(calls.vkCreatePipelineLayout, calls.vkDestroyPipelineLayout,
                        {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, 0, 0, nullptr, 1, &range},
                        "creating the pipeline layout");
}

VkPipeline Pipelines::get(const Kernel& kernel) {
  auto found = pipelines_.find(kernel);
  if (found == pipelines_.end()) found = pipelines_.emplace(kernel, compile(kernel)).first;
  return found->second.get();
}

VkShaderModule Pipelines::module_of(std::string_view shader) {
  Owned<VkShaderModule>& module = modules_[shader];
  if (module) return module.get();
  const auto table = shader_table();
  const auto found = std::ranges::find(table, shader, &Shader::name);
  if (found == table.end()) throw std::logic_error("there is no shader " + std::string(shader));
  std::vector<uint32_t> words(found->words.begin(), found->words.end());
  if (device_.card().report.kind == kit::DeviceKind::software && shader.ends_with("cooperative")) {
    forbid_unrolling(words);
  }
  module = device_.make(device_.calls().vkCreateShaderModule, device_.calls().vkDestroyShaderModule,
                        {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, 4 * words.size(), words.data()},
                        "loading the shader " + std::string(shader));
  return module.get();
}

Owned<VkPipeline> Pipelines::compile(const Kernel& kernel) {
  const Card& card = device_.card();
  const Target& target = card.target;
  std::vector<uint32_t> values{kernel.threads, target.subgroup};
  values.insert(values.end(), kernel.constants.begin(), kernel.constants.end());
  values.resize(first_matrix_constant);
  values.insert(values.end(), {target.matrix.m, target.matrix.n, target.matrix.k});
  std::vector<VkSpecializationMapEntry> entries(values.size());
  for (uint32_t id = 0; id < values.size(); ++id) entries[id] = {id, 4 * id, 4};
  const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(), 4 * values.size(),
                                       values.data()};
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr, target.subgroup};
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .pNext = card.sets_subgroup_size ? &size : nullptr,
                .flags = card.full_subgroups ? +VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0U,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module_of(kernel.shader),
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = layout()};
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(device_.calls().vkCreateComputePipelines(device_.handle(), cache_.get(), 1, &info, nullptr, &pipeline),
        "compiling the shader " + std::string(kernel.shader));
  compiled_ = true;
  return {pipeline, {device_.handle(), device_.calls().vkDestroyPipeline}};
}

void Pipelines::save() {
  if (!std::exchange(compiled_, false) || cache_file_.empty()) return;
  const auto fetch = device_.calls().vkGetPipelineCacheData;
  size_t size = 0;
  if (fetch(device_.handle(), cache_.get(), &size, nullptr) != VK_SUCCESS || size <= saved_bytes_) return;
  std::string data(size, '\0');
  if (fetch(device_.handle(), cache_.get(), &size, data.data()) != VK_SUCCESS) return;
  data.resize(size);
  saved_bytes_ = size;

  std::error_code error;
  fs::create_directories(cache_file_.parent_path(), error);
  const fs::path partial = cache_file_.string() + ".partial-" + std::to_string(std::random_device()());
  std::ofstream file(partial, std::ios::binary);
  file << checksum(data) << data;
  file.close();
  if (file) fs::rename(partial, cache_file_, error);
  if (file && !error) return;
  fs::remove(partial, error);
  host_.debug("cannot write " + cache_file_.string());
}

}  // namespace engine::vulkan
