#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace engine::testing {

std::filesystem::path source_folder();
std::filesystem::path build_folder();

/// Other people's files: ENGINE_TEST_DATA, or ../shared/data beside the checkout. It may not exist.
std::filesystem::path public_data_folder();

std::string read_file(const std::filesystem::path& path);

/// A new empty folder that is removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  /// Writes a file, and any folders on the way to it.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace engine::testing

#define SKIP_WITHOUT_PUBLIC_DATA()                                       \
  if (!std::filesystem::exists(::engine::testing::public_data_folder())) \
  GTEST_SKIP() << "no public test data at " << ::engine::testing::public_data_folder() << "; set ENGINE_TEST_DATA"
