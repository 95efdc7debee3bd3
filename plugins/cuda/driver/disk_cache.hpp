#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace engine::cuda {

/// Bytes kept between runs, a file for each key. Processes and threads may share it. It never fails: what cannot be
/// written, or does not read back whole, is a miss.
class DiskCache {
 public:
  /// With an empty name nothing is kept.
  explicit DiskCache(std::string folder) : folder_(std::move(folder)) {}

  std::optional<std::string> read(std::string_view key) const;
  void write(std::string_view key, std::string_view bytes) const;

 private:
  std::string folder_;
};

/// A 128-bit hash in hexadecimal.
std::string digest(std::string_view bytes);

}  // namespace engine::cuda
