#include <elf.h>

#include "core/backends/library_file.hpp"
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

void check_architecture(const LibraryFile& file, const Elf64_Ehdr& header) {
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
  file.refuse_architecture(built_for, machine_name(own_machine));
}

}  // namespace

void check_library_file(const std::filesystem::path& path) {
  LibraryFile file(path);
  if (!file.starts_with(ELFMAG)) file.refuse_as_other_kind("it has no ELF header");
  const auto header = file.read<Elf64_Ehdr>(0);
  check_architecture(file, header);
  if (header.e_type != ET_DYN) file.refuse_as_other_kind("it is a program or an object file");

  file.require_bytes(header.e_phoff, uint64_t{header.e_phnum} * sizeof(Elf64_Phdr));
  for (uint64_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = file.read<Elf64_Phdr>(header.e_phoff + index * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_LOAD) file.require_bytes(segment.p_offset, segment.p_filesz);
  }
  file.require_bytes(header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize);
}

}  // namespace engine::backends
