#include "tests/fuzz/scratch_folder.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "core/base/error.hpp"

namespace engine::fuzz {
namespace {

constexpr auto known_names = std::to_array<std::string_view>(
    {"config.json", "generation_config.json", "model.safetensors", "model.safetensors.index.json", "a.safetensors",
     "b.safetensors", "modules.json", "1_Pooling/config.json", "tokenizer.json", "tokenizer_config.json",
     "special_tokens_map.json", "chat_template.jinja", "chat_template.json", "additional_chat_templates/tool_use.jinja",
     "model-00002-of-00002.gguf"});

constexpr std::string_view mark = "\n@@";

}  // namespace

ScratchFolder::ScratchFolder(std::string_view input, std::string_view first_name) {
  std::string pattern = (std::filesystem::temp_directory_path() / "engine-fuzz-XXXXXX").native();
  if (mkdtemp(pattern.data()) == nullptr) fail("cannot make the folder {}", pattern);
  path_ = pattern;

  std::string_view name = first_name;
  size_t begin = 0;
  for (size_t place = input.find(mark); place != std::string_view::npos; place = input.find(mark, place + 1)) {
    const size_t start = place + mark.size();
    const size_t end = input.find('\n', start);
    const auto next = std::ranges::find(known_names, input.substr(start, end - start));
    if (place < begin || end == std::string_view::npos || next == known_names.end()) continue;
    write(name, input.substr(begin, place - begin));
    name = *next;
    begin = end + 1;
  }
  write(name, input.substr(begin));
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void ScratchFolder::write(std::string_view name, std::string_view contents) const {
  const std::filesystem::path file = path_ / name;
  if (name.find('/') != std::string_view::npos) std::filesystem::create_directory(file.parent_path());
  static const std::string filling(size_t{160} << 10, '\x3C');  // a small positive number in every float format
  const bool filled = contents.ends_with("...");
  if (filled) contents.remove_suffix(3);
  std::ofstream stream(file, std::ios::binary);
  if (const uint64_t size = contents.size(); filled && contents.starts_with("{\"")) {
    stream.write(reinterpret_cast<const char*>(&size), sizeof size);
  }
  if (!(stream << contents << (filled ? filling : std::string_view()) << std::flush))
    fail("cannot write {}", file.native());
}

}  // namespace engine::fuzz
