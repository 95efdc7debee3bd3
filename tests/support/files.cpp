#include "tests/support/files.hpp"

#include <fstream>
#include <iterator>
#include <random>

#include "core/base/error.hpp"
#include "core/os/environment.hpp"

namespace engine::testing {

std::filesystem::path source_folder() { return SOURCE_FOLDER; }
std::filesystem::path build_folder() { return BUILD_FOLDER; }

std::filesystem::path public_data_folder() {
  if (const auto chosen = os::variable("ENGINE_TEST_DATA")) return *chosen;
  return source_folder().parent_path() / "shared" / "data";
}

std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read {}", path.string());
  return {std::istreambuf_iterator<char>(file), {}};
}

TemporaryFolder::TemporaryFolder() {
  std::random_device random;
  do {
    path_ = std::filesystem::temp_directory_path() / engine::format("engine-test-{:08x}", random());
  } while (!std::filesystem::create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::filesystem::path& name, std::string_view contents) const {
  auto file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

}  // namespace engine::testing
