#include "system.hpp"

#include <algorithm>
#include <array>
#include <thread>
#include <vector>

#include "arithmetic.hpp"
#include "platform/windows/win32.hpp"

namespace engine::cpu {
namespace {

template <typename Information>
Information of_own_job(JOBOBJECTINFOCLASS kind) {
  Information information{};
  QueryInformationJobObject(nullptr, kind, &information, sizeof information, nullptr);
  return information;
}

// Those of this thread's group of at most 64 processors. Before Windows 11, new threads stay in it.
unsigned allowed_physical_cores() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (GetLogicalProcessorInformation(parts.data(), &bytes) == 0) return std::thread::hardware_concurrency();
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) == 0 || allowed == 0) allowed = ~DWORD_PTR{0};
  return std::count_if(parts.begin(), parts.end(), [&](const auto& part) {
    return part.Relationship == RelationProcessorCore && (part.ProcessorMask & allowed) != 0;
  });
}

}  // namespace

std::optional<unsigned> core_quota(const std::string& /*root*/) {
  constexpr DWORD capped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
  constexpr size_t whole_machine = 10000;
  const auto rate = of_own_job<JOBOBJECT_CPU_RATE_CONTROL_INFORMATION>(JobObjectCpuRateControlInformation);
  if ((rate.ControlFlags & capped) != capped) return std::nullopt;
  return divide_up(size_t{rate.CpuRate} * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), whole_machine);
}

unsigned usable_cores(const std::string& /*root*/) {
  return std::max(1U, std::min(allowed_physical_cores(), core_quota().value_or(~0U)));
}

MemoryAmounts memory_amounts(const std::string& /*root*/) {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  // Windows grants no more than its memory and page file can back, touched or not.
  MemoryAmounts memory{status.ullTotalPhys, std::min(status.ullAvailPhys, status.ullAvailPageFile)};
  const auto job = of_own_job<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation);
  for (const auto& [flag, limit] : {std::pair(JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit),
                                    std::pair(JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit)}) {
    if ((job.BasicLimitInformation.LimitFlags & flag) == 0) continue;
    memory = {std::min<uint64_t>(memory.total, limit), std::min<uint64_t>(memory.available, limit)};
  }
  return memory;
}

std::string processor_name(const std::string& /*root*/) {
  std::array<char, 256> text{};
  DWORD bytes = text.size() - 1;
  RegGetValueA(HKEY_LOCAL_MACHINE, R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)", "ProcessorNameString",
               RRF_RT_REG_SZ, nullptr, text.data(), &bytes);
  return trimmed_name(text.data());
}

// Large pages need a privilege that users lack.
std::byte* map_zeros(size_t bytes, Memory::Pages /*pages*/) {
  return static_cast<std::byte*>(VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void unmap(std::byte* data, size_t /*bytes*/) { VirtualFree(data, 0, MEM_RELEASE); }

}  // namespace engine::cpu
