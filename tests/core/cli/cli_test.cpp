#include <gtest/gtest.h>

#include <cmath>

#include "core/base/error.hpp"
#include "core/base/text_decoding.hpp"
#include "core/cli/json.hpp"
#include "core/setup/backend_flags.hpp"

namespace engine::cli {
namespace {

using namespace std::string_literals;

template <typename Action>
std::string complaint(Action action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::input);
    return error.what();
  }
  return "accepted";
}

TEST(Flags, NumbersAreDecimalWholeAndInRange) {
  Flags flags;
  uint32_t count = 0;
  const Flag& flag = flags.add("-n,--count", count, "").range(1, 100);
  flag.assign({"7", "010"});
  EXPECT_EQ(count, 10U);
  for (const auto& refusal : std::vector<std::pair<std::string, std::string>>{
           {"0", "--count must be at least 1, not 0"},
           {"101", "--count must be at most 100, not 101"},
           {"4294967297", "--count is out of range: 4294967297"},
           {"-1", "--count takes a whole number that is not negative, not '-1'"},
           {"1.5", "--count takes a whole number that is not negative, not '1.5'"},
           {"", "--count takes a whole number that is not negative, not ''"}}) {
    EXPECT_EQ(complaint([&] { flag.assign({refusal.first}); }), refusal.second);
  }
}

TEST(Flags, RealNumbersAreFinite) {
  Flags flags;
  std::optional<float> value;
  const Flag& flag = flags.add("--x", value, "");
  flag.assign({"-0.5"});
  EXPECT_EQ(value, -0.5F);
  EXPECT_EQ(complaint([&] { flag.assign({"nan"}); }), "--x takes a number, not 'nan'");
  EXPECT_EQ(complaint([&] { flag.assign({"1e60"}); }), "--x is out of range: 1e60");
}

TEST(Flags, AGivenListReplacesTheDefault) {
  Flags flags;
  std::vector<int> sizes{512};
  const Flag& flag = flags.add("--sizes", sizes, "").comma_separated();
  flag.assign({"1,2", "3"});
  EXPECT_EQ(sizes, (std::vector{1, 2, 3}));
  EXPECT_EQ(complaint([&] { flag.assign({"1,"}); }), "--sizes has an empty item in its list");
}

TEST(Flags, APluginOptionSplitsAtItsFirstEqualsSign) {
  EXPECT_EQ(BackendFlags{.options = {"a=b=c"}}.option_pairs().at(0), std::pair("a"s, "b=c"s));
  EXPECT_EQ(complaint([] { BackendFlags{.options = {"a"}}.option_pairs(); }), "--option takes KEY=VALUE, not 'a'");
}

TEST(Json, KeepsOrderAndNests) {
  const Json value = Json::object()
                         .set("z", std::vector{1, -2})
                         .set("a", Json::array().add(true).add(0.1F).add(Json::object()))
                         .set("none", std::optional<int>());
  EXPECT_EQ(value.text(), R"({"z": [1, -2], "a": [true, 0.1, {}], "none": null})");
}

TEST(Json, IsValidWhateverGoesIn) {
  EXPECT_EQ(Json::array().add(NAN).add(-HUGE_VAL).text(), "[null, null]");
  EXPECT_EQ(Json("\"\\\n\x1b é\xff\0"s).text(), "\"\\\"\\\\\\n\\u001b é\xEF\xBF\xBD\\u0000\"");
}

TEST(TextInput, DecodesEachMarkedEncoding) {
  for (const std::string& bytes : {"é😀\r\n"s, "\xEF\xBB\xBFé😀\r\n"s, "\xFF\xFE\xE9\0\x3D\xD8\0\xDE\r\0\n\0"s,
                                   "\xFE\xFF\0\xE9\xD8\x3D\xDE\0\0\r\0\n"s}) {
    EXPECT_EQ(decode_text(bytes, "a.txt"), "é😀\r\n");
  }
}

TEST(TextInput, InvalidTextIsRefusedWithItsCause) {
  for (const auto& refusal : std::vector<std::pair<std::string, std::string>>{
           {"one\ncaf\xE9", "a.txt is not valid UTF-8: byte 0xe9 on line 2"},
           {"\xED\xA0\x80", "a.txt is not valid UTF-8"},
           {"\xFF\xFEx", "a.txt is UTF-16 but ends in the middle"},
           {"\xFF\xFE\x3D\xD8", "a.txt is not valid UTF-16: half a surrogate pair at byte 2"},
           {"h\0i\0"s, "a.txt looks like UTF-16 without a byte order mark"},
           {"\xFF\xFE\0\0"s, "a.txt is UTF-32"}}) {
    EXPECT_EQ(complaint([&] { decode_text(refusal.first, "a.txt"); }).substr(0, refusal.second.size()), refusal.second);
  }
}

}  // namespace
}  // namespace engine::cli
