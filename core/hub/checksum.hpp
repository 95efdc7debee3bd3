#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace engine::hub {

/// The hash that names a file on the hub: SHA-256 if it is stored through LFS, and otherwise git's SHA-1 of a blob.
class Checksum {
 public:
  Checksum(bool is_lfs, uint64_t file_size);

  void add(std::string_view bytes);
  /// In hexadecimal. Nothing can be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace engine::hub
