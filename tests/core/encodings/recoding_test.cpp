#include <gtest/gtest.h>

#include <cstring>

#include "core/encodings/widening.hpp"
#include "tests/support/files.hpp"

namespace engine::encodings {
namespace {

using Floats = std::vector<float>;

Floats decoded(const kit::Encoding& encoding, const std::vector<std::byte>& blocks) {
  Floats weights(blocks.size() / encoding.block_bytes * encoding.block_size);
  encoding.decode(blocks.data(), blocks.size() / encoding.block_bytes, weights.data());
  return weights;
}

TEST(Widening, KeepsEveryValueThatTheGgufPackageGives) {
  for (const kit::Encoding& from : kit::encodings()) {
    const std::string name(from.name);
    if (name.ends_with("_wide")) continue;
    const std::string file = testing::read_file(testing::source_folder() / "tests/sdk/encodings" / (name + ".bin"));
    Floats expected(512);
    std::memcpy(expected.data(), &file[from.row_bytes(expected.size())], expected.size() * sizeof(float));
    size_t smaller = from.row_bytes(expected.size());
    for (const kit::Encoding* to : wider_than(from)) {
      std::vector<std::byte> wide(to->row_bytes(expected.size()));
      widen(from, reinterpret_cast<const std::byte*>(file.data()), expected.size(), *to, wide.data());
      EXPECT_TRUE(decoded(*to, wide) == expected) << name << " to " << to->name;
      EXPECT_GT(wide.size(), std::exchange(smaller, wide.size())) << name << " to " << to->name;
    }
    EXPECT_EQ(smaller, expected.size() * sizeof(float)) << name;
  }
}

}  // namespace
}  // namespace engine::encodings
