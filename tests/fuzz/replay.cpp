// fuzz_replay TARGET FILE...: runs a target on inputs, in any build.

#include <cstdio>
#include <fstream>
#include <iterator>

#include "tests/fuzz/target.hpp"

int main(int count, char** arguments) try {
  const engine::fuzz::Target* target = count > 2 ? engine::fuzz::Target::find(arguments[1]) : nullptr;
  if (target == nullptr) engine::fail("Usage: fuzz_replay TARGET FILE...");
  for (int index = 2; index < count; ++index) {
    std::fprintf(stderr, "%s\n", arguments[index]);
    std::ifstream file(arguments[index], std::ios::binary);
    if (!file) engine::fail("It cannot be read.");
    target->run(std::string(std::istreambuf_iterator<char>(file), {}));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
