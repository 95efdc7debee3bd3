#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

namespace engine::os {

/// An exclusive advisory lock between processes, which ends with its holder however that ends.
class FileLock {
 public:
  /// Creates the file if need be. If another process holds the lock, calls `before_waiting` and waits.
  FileLock(const std::filesystem::path& path, const std::function<void()>& before_waiting);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  intptr_t descriptor_;  // on Windows, a handle
};

}  // namespace engine::os
