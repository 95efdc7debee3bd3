// Nearly every change of a byte breaks the syntax of JSON, and so tests only the parser. Three mutations in four here
// replace a whole string, number or word, which reaches the code that reads the values.

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): these are libFuzzer's names
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed);
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr auto odd_values = std::to_array<std::string_view>({"null",       "true",
                                                             "false",      "[]",
                                                             "{}",         "[0]",
                                                             "\"\"",       "-1",
                                                             "0",          "1",
                                                             "2",          "3",
                                                             "64",         "4096",
                                                             "0.5",        "1e-40",
                                                             "1e39",       "NaN",
                                                             "1048576",    "2147483648",
                                                             "4294967296", "9223372036854775807"});

bool is_in_word(char byte) {
  return (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'z') || byte == '.' || byte == '-';
}

std::vector<std::string_view> scalars_of(std::string_view text) {
  std::vector<std::string_view> scalars;
  for (size_t begin = 0, end = 1; begin < text.size(); begin = end++) {
    if (text[begin] == '"') {
      while (end < text.size() && text[end] != '"' && text[end] != '\n') end += text[end] == '\\' ? 2 : 1;
      ++end;
    } else if (is_in_word(text[begin])) {
      while (end < text.size() && is_in_word(text[end])) ++end;
    } else {
      continue;
    }
    scalars.push_back(text.substr(begin, end - begin));
  }
  return scalars;
}

/// libFuzzer's own mutation, with its dictionaries, within the quotes if there are any.
std::string mutated(std::string_view scalar) {
  const std::string quote = scalar.size() > 2 && scalar.front() == '"' ? "\"" : "";
  std::string text(scalar.substr(quote.size(), scalar.size() - 2 * quote.size()));
  const size_t size = text.size();
  text.resize(size + 48);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  return quote + text + quote;
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::vector<std::string_view> scalars = scalars_of(input);
  if (scalars.empty() || random() % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);

  // The settings come before the long lists, so earlier places are chosen more often.
  const std::string_view chosen = scalars[random() % (1 + random() % scalars.size())];
  const std::array<std::string, 3> replacements = {std::string(odd_values[random() % odd_values.size()]),
                                                   std::string(scalars[random() % scalars.size()]), mutated(chosen)};
  std::string result(input);
  result.replace(chosen.data() - input.data(), chosen.size(), replacements[random() % replacements.size()]);
  return result.copy(reinterpret_cast<char*>(data), max_size);
}
