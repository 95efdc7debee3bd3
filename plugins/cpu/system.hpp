// All that the plugin asks of the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace engine::cpu {

// Where a function takes a `root`, it reads /proc and /sys below that folder. On Windows, a job object stands for
// the control groups.

/// The physical cores that this process may run on, within its control group's quota. At least 1.
unsigned usable_cores(const std::string& root = "");

/// The processor time that the control groups allow, in cores, rounded up.
std::optional<unsigned> core_quota(const std::string& root = "");

struct MemoryAmounts {
  uint64_t total = 0;
  uint64_t available = 0;
};

/// The machine's memory, within the control groups' limits. File pages that can be dropped count as available.
MemoryAmounts memory_amounts(const std::string& root = "");

std::string processor_name(const std::string& root = "");

/// A processor's name without the padding that systems give it; "CPU" if there is none.
std::string trimmed_name(const std::string& text);

/// Zeroed, page-aligned memory that costs nothing until it is touched.
class Memory {
 public:
  /// Huge pages suit memory that is all used.
  enum class Pages { small, huge };

  Memory() = default;
  /// Throws `out_of_memory`, naming the `purpose`.
  Memory(size_t bytes, const char* purpose, Pages pages = Pages::small);
  Memory(Memory&& other) noexcept { *this = std::move(other); }
  Memory& operator=(Memory&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Memory();

  std::byte* data() const { return data_; }
  float* floats() const { return reinterpret_cast<float*>(data_); }

 private:
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
};

/// For Memory. Null if the system refuses.
std::byte* map_zeros(size_t bytes, Memory::Pages pages);
void unmap(std::byte* data, size_t bytes);

}  // namespace engine::cpu
