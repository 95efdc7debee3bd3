#include "plugins/cuda/driver/disk_cache.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <filesystem>
#include <fstream>
#include <random>

namespace engine::cuda {
namespace {

namespace fs = std::filesystem;

constexpr size_t digest_size = 2 * sizeof(XXH128_canonical_t);
constexpr uintmax_t largest_entry = uintmax_t{64} << 20;  // a module is under 1 MB

// It covers the key, so that a file under another entry's name is a miss too.
std::string checksum(std::string_view key, std::string_view bytes) { return digest(digest(key) + digest(bytes)); }

}  // namespace

std::string digest(std::string_view bytes) {
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
  std::string text;
  for (const unsigned char byte : hash.digest) {
    text += "0123456789abcdef"[byte >> 4];
    text += "0123456789abcdef"[byte & 15];
  }
  return text;
}

std::optional<std::string> DiskCache::read(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = fs::path(folder_) / digest(key);
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size < digest_size || size > largest_entry) return std::nullopt;

  std::string content(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(content.data(), static_cast<std::streamsize>(size))) {
    return std::nullopt;
  }
  std::string bytes = content.substr(digest_size);
  if (!content.starts_with(checksum(key, bytes))) return std::nullopt;
  return bytes;
}

void DiskCache::write(std::string_view key, std::string_view bytes) const {
  if (folder_.empty()) return;
  std::error_code error;
  fs::create_directories(folder_, error);
  const fs::path path = fs::path(folder_) / digest(key);
  const fs::path partial = path.string() + ".partial-" + std::to_string(std::random_device()());

  std::ofstream file(partial, std::ios::binary);
  file << checksum(key, bytes) << bytes;
  file.close();
  if (file) fs::rename(partial, path, error);
  if (!file || error) fs::remove(partial, error);
}

}  // namespace engine::cuda
