#include "core/backends/library_file.hpp"

#include <elf.h>

#include <cerrno>
#include <cstring>
#include <engine/kit/error.hpp>
#include <fstream>

#include "core/base/format.hpp"

namespace engine::backends {
namespace {

#if defined(__x86_64__)
constexpr uint16_t own_machine = EM_X86_64;
#elif defined(__aarch64__)
constexpr uint16_t own_machine = EM_AARCH64;
#else
constexpr uint16_t own_machine = EM_NONE;  // leaves this check to the system's loader
#endif

std::string machine_name(uint16_t machine) {
  static constexpr std::pair<uint16_t, const char*> names[] = {
      {EM_X86_64, "x86-64"}, {EM_386, "x86"},       {EM_AARCH64, "AArch64"}, {EM_ARM, "Arm"},
      {EM_RISCV, "RISC-V"},  {EM_PPC64, "PowerPC"}, {EM_S390, "IBM Z"}};
  for (const auto& [number, name] : names) {
    if (number == machine) return name;
  }
  return format("processor type {}", machine);
}

[[noreturn]] void not_a_library(const std::string& path, std::string_view found) {
  throw kit::Error("not_a_library", format("{} is not a shared library: {}", path, found),
                   "Remove it from the plugin folder, or install the plugin again.");
}

[[noreturn]] void unreadable(const std::string& path, const std::error_code& error) {
  throw kit::Error("unreadable", format("{} cannot be read: {}", path, error.message()),
                   "Make the file readable for this user, or remove it.");
}

void require_bytes(const std::string& path, uint64_t file_size, uint64_t offset, uint64_t count) {
  if (offset <= file_size && count <= file_size - offset) return;
  throw kit::Error(
      "truncated",
      format("{} is truncated: it has {} bytes, but needs {} at offset {}", path, file_size, count, offset),
      "Copy or install the plugin again; the disk may have been full.");
}

void check_architecture(const std::string& path, const Elf64_Ehdr& header) {
  std::string built_for;
  if (header.e_ident[EI_DATA] != ELFDATA2LSB) {
    built_for = "a big-endian processor";
  } else if (header.e_ident[EI_CLASS] != ELFCLASS64) {
    built_for = "32-bit " + machine_name(header.e_machine);
  } else if (own_machine != EM_NONE && header.e_machine != own_machine) {
    built_for = machine_name(header.e_machine);
  } else {
    return;
  }
  const std::string own = machine_name(own_machine);
  throw kit::Error("wrong_architecture", format("{} was built for {}, and this engine for {}", path, built_for, own),
                   format("Install the plugin's build for {}.", own));
}

}  // namespace

void check_library_file(const std::filesystem::path& path) {
  const std::string name = path.string();
  std::error_code error;
  const bool regular = std::filesystem::is_regular_file(path, error);
  if (error) unreadable(name, error);
  if (!regular) not_a_library(name, "it is no ordinary file");
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) unreadable(name, error);
  std::ifstream file(path, std::ios::binary);
  if (!file) unreadable(name, {errno, std::generic_category()});
  if (size == 0) not_a_library(name, "it is empty");

  Elf64_Ehdr header{};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) not_a_library(name, "it has no ELF header");
  require_bytes(name, size, 0, sizeof header);
  check_architecture(name, header);
  if (header.e_type != ET_DYN) not_a_library(name, "it is a program or an object file");

  require_bytes(name, size, header.e_phoff, uint64_t{header.e_phnum} * sizeof(Elf64_Phdr));
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  for (uint32_t index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr segment{};
    file.read(reinterpret_cast<char*>(&segment), sizeof segment);
    if (segment.p_type == PT_LOAD) require_bytes(name, size, segment.p_offset, segment.p_filesz);
  }
  require_bytes(name, size, header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize);
}

}  // namespace engine::backends
