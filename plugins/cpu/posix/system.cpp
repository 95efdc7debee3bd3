#include "system.hpp"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>
#include <vector>

#include "arithmetic.hpp"

namespace engine::cpu {
namespace {

std::string first_line(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

/// What follows `key` on the first line that starts with it.
std::string text_after(const std::string& path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return {};
}

/// The `index`-th word as a number. "max" and -1, which mean no limit, give nothing.
std::optional<uint64_t> number_in(const std::string& text, size_t index = 0) {
  std::istringstream words(text);
  words.imbue(std::locale::classic());
  int64_t number = -1;
  for (size_t i = 0; i <= index; ++i) words >> number;
  if (!words || number < 0) return std::nullopt;
  return number;
}

struct ControlGroup {
  std::string folder;
  bool unified;  ///< version 2
};

/// The process's groups for a controller, and all their ancestors, whose limits hold too. In a container only the
/// topmost folder may exist.
std::vector<ControlGroup> control_groups(const std::string& root, const std::string& controller) {
  std::vector<ControlGroup> groups;
  const std::string listed = "," + controller + ",";
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string number;
    std::string controllers;
    std::string path;
    std::getline(std::getline(std::getline(fields, number, ':'), controllers, ':'), path);
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(listed) == std::string::npos) continue;
    const std::string mount = root + "/sys/fs/cgroup/" + (unified ? "" : controller);
    for (; path.find('/') != std::string::npos; path.erase(path.rfind('/'))) groups.push_back({mount + path, unified});
    groups.push_back({mount, unified});
  }
  return groups;
}

unsigned allowed_physical_cores(const std::string& root) {
  std::array<cpu_set_t, 8> allowed = {};  // the kernel's limit of 8,192 processors
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return std::thread::hardware_concurrency();
  std::set<std::string> cores;
  for (size_t processor = 0; processor < sizeof allowed * 8; ++processor) {
    if (!CPU_ISSET_S(processor, sizeof allowed, allowed.data())) continue;
    const std::string folder = root + "/sys/devices/system/cpu/cpu" + std::to_string(processor);
    const std::string siblings = first_line(folder + "/topology/thread_siblings_list");
    cores.insert(siblings.empty() ? folder : siblings);
  }
  return cores.size();
}

}  // namespace

std::optional<unsigned> core_quota(const std::string& root) {
  std::optional<unsigned> cores;
  for (const auto& [folder, unified] : control_groups(root, "cpu")) {
    const std::string limit = first_line(folder + (unified ? "/cpu.max" : "/cpu.cfs_quota_us"));
    const auto quota = number_in(limit);
    const auto period = unified ? number_in(limit, 1) : number_in(first_line(folder + "/cpu.cfs_period_us"));
    if (quota && period > 0U) cores = std::min<uint64_t>(cores.value_or(~0U), divide_up(*quota, *period));
  }
  return cores;
}

unsigned usable_cores(const std::string& root) {
  return std::max(1U, std::min(allowed_physical_cores(root), core_quota(root).value_or(~0U)));
}

MemoryAmounts memory_amounts(const std::string& root) {
  const auto field = [](const std::string& path, const char* key) {
    return number_in(text_after(path, key)).value_or(0);
  };
  MemoryAmounts memory = {field(root + "/proc/meminfo", "MemTotal:") * 1024,
                          field(root + "/proc/meminfo", "MemAvailable:") * 1024};
  for (const auto& [folder, unified] : control_groups(root, "memory")) {
    const auto limit = number_in(first_line(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes")));
    if (!limit) continue;
    const uint64_t charged = field(folder + (unified ? "/memory.current" : "/memory.usage_in_bytes"), "");
    const uint64_t files = field(folder + "/memory.stat", unified ? "active_file " : "total_active_file ") +
                           field(folder + "/memory.stat", unified ? "inactive_file " : "total_inactive_file ");
    const uint64_t used = charged - std::min(charged, files);
    memory.total = std::min(memory.total, *limit);
    memory.available = std::min(memory.available, *limit - std::min(*limit, used));
  }
  return memory;
}

std::string processor_name(const std::string& root) {
  return trimmed_name(text_after(root + "/proc/cpuinfo", "model name"));
}

std::byte* map_zeros(size_t bytes, Memory::Pages pages) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  madvise(data, bytes, pages == Memory::Pages::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);  // only a hint
  return static_cast<std::byte*>(data);
}

void unmap(std::byte* data, size_t bytes) { munmap(data, bytes); }

}  // namespace engine::cpu
