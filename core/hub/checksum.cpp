#include "core/hub/checksum.hpp"

#include <openssl/evp.h>

#include <array>

#include "core/base/error.hpp"
#include "core/os/system_library.hpp"

namespace engine::hub {
namespace {

struct Crypto {
  os::SystemLibrary library{"OpenSSL (libssl3 on Debian) to download models",
                            {"libcrypto.so.3", "libcrypto.so.4", "libcrypto.so.1.1"}};
  ENGINE_IMPORT(EVP_MD_CTX_new);
  ENGINE_IMPORT(EVP_MD_CTX_free);
  ENGINE_IMPORT(EVP_sha1);
  ENGINE_IMPORT(EVP_sha256);
  ENGINE_IMPORT(EVP_DigestInit_ex);
  ENGINE_IMPORT(EVP_DigestUpdate);
  ENGINE_IMPORT(EVP_DigestFinal_ex);
};

const Crypto& crypto() {
  static const Crypto functions;
  return functions;
}

void check(bool succeeded) {
  if (!succeeded) fail("OpenSSL could not compute a checksum");
}

}  // namespace

Checksum::Checksum(bool is_lfs, uint64_t file_size) : context_(crypto().EVP_MD_CTX_new(), crypto().EVP_MD_CTX_free) {
  const EVP_MD* algorithm = is_lfs ? crypto().EVP_sha256() : crypto().EVP_sha1();
  check(context_ && crypto().EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1);
  if (!is_lfs) add(format("blob {}", file_size) + '\0');
}

void Checksum::add(std::string_view bytes) {
  check(crypto().EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Checksum::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  check(crypto().EVP_DigestFinal_ex(context_.get(), digest.data(), &size) == 1);
  std::string text;
  for (unsigned index = 0; index < size; ++index) text += format("{:02x}", digest[index]);
  return text;
}

}  // namespace engine::hub
