#pragma once

#include <span>

namespace engine::cuda {

struct SourceFile {
  const char* name;
  const char* text;
};

/// Every file of kernels/, embedded by the build.
std::span<const SourceFile> kernel_sources();

}  // namespace engine::cuda
