#include <gtest/gtest.h>

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/base/printable.hpp"
#include "core/base/utf8.hpp"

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

TEST(Utf8, EachLengthIsWrittenAtBothEndsOfItsRange) {
  std::string text;
  for (const int32_t code : {0x1, 0x7F, 0x80, 0x7FF, 0x800, 0xFFFF, 0x10000, 0x10FFFF}) utf8::append(text, code);
  EXPECT_EQ(text, "\x01\x7F\u0080\u07FF\u0800\uFFFF\U00010000\U0010FFFF");
}

TEST(Printable, EscapeCodesBecomeVisibleAndTextStays) {
  EXPECT_EQ(printable("a\x1b[2J\xc2\x9b\xff\rb\xe2\x82"), "a\\x1b[2J\\x9b\\xff\\x0db\\xe2\\x82");
  EXPECT_EQ(printable("é\t😀\r\n"), "é\t😀\r\n");
}

TEST(Log, AMessageCannotSendEscapeCodes) {
  log::set_level(log::Level::warning);
  testing::internal::CaptureStderr();
  log::info("below the level");
  log::warning("a tensor named {}", "\x1b[2J");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "warning: a tensor named \\x1b[2J\n");
  log::set_level(log::Level::off);
}

}  // namespace engine
