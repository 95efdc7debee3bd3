#include <gtest/gtest.h>

#include "core/base/error.hpp"

namespace engine {

TEST(Format, SizesUseBinaryUnits) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1536), "1.5 KiB");
  EXPECT_EQ(format_bytes(uint64_t{5} << 30), "5.0 GiB");
}

TEST(Error, BadInputCarriesItsFaultAndMessage) {
  try {
    bad_input("{} has {} rows", std::string("x"), 3);
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::input);
    EXPECT_STREQ(error.what(), "x has 3 rows");
  }
}

}  // namespace engine
