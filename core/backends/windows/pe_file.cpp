#include "core/backends/library_file.hpp"
#include "core/base/format.hpp"
#include "platform/windows/win32.hpp"

namespace engine::backends {
namespace {

std::string machine_name(WORD machine) {
  static constexpr std::pair<WORD, const char*> names[] = {{IMAGE_FILE_MACHINE_AMD64, "x86-64"},
                                                           {IMAGE_FILE_MACHINE_I386, "32-bit x86"},
                                                           {IMAGE_FILE_MACHINE_ARM64, "AArch64"},
                                                           {IMAGE_FILE_MACHINE_ARMNT, "32-bit Arm"}};
  for (const auto& [number, name] : names) {
    if (number == machine) return name;
  }
  return format("processor type {}", machine);
}

}  // namespace

void check_library_file(const std::filesystem::path& path) {
  LibraryFile file(path);
  if (!file.starts_with("MZ")) file.refuse_as_other_kind("it has no PE header");
  const uint64_t start = static_cast<uint32_t>(file.read<IMAGE_DOS_HEADER>(0).e_lfanew);
  if (file.read<DWORD>(start) != IMAGE_NT_SIGNATURE) file.refuse_as_other_kind("it has no PE header");
  const auto header = file.read<IMAGE_FILE_HEADER>(start + sizeof(DWORD));
  if (header.Machine != IMAGE_FILE_MACHINE_AMD64) {
    file.refuse_architecture(machine_name(header.Machine), machine_name(IMAGE_FILE_MACHINE_AMD64));
  }
  if ((header.Characteristics & IMAGE_FILE_DLL) == 0) file.refuse_as_other_kind("it is a program");

  const uint64_t sections = start + sizeof(DWORD) + sizeof header + header.SizeOfOptionalHeader;
  for (uint64_t index = 0; index < header.NumberOfSections; ++index) {
    const auto section = file.read<IMAGE_SECTION_HEADER>(sections + index * sizeof(IMAGE_SECTION_HEADER));
    file.require_bytes(section.PointerToRawData, section.SizeOfRawData);
  }
}

}  // namespace engine::backends
