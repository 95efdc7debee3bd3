#include "system.hpp"

#include <engine/kit/error.hpp>

#include "arithmetic.hpp"

namespace engine::cpu {

std::string trimmed_name(const std::string& text) {
  const size_t begin = text.find_first_not_of(" \t:");
  return begin == std::string::npos ? "CPU" : text.substr(begin, text.find_last_not_of(' ') + 1 - begin);
}

Memory::Memory(size_t bytes, const char* purpose, Pages pages) : bytes_(bytes) {
  if (bytes == 0) return;
  data_ = map_zeros(bytes, pages);
  if (data_ == nullptr) {
    throw kit::Error(ENGINE_REASON_OUT_OF_MEMORY,
                     "cannot allocate " + std::to_string(divide_up(bytes, 1 << 20)) + " MiB of memory for " + purpose,
                     "Use a smaller model or a shorter --context.");
  }
}

Memory::~Memory() {
  if (data_ != nullptr) unmap(data_, bytes_);
}

}  // namespace engine::cpu
