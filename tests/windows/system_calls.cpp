// system_calls COMMAND [FILE]: the parts of core/os that no command of the Windows build shows from outside.
#include <chrono>
#include <cstdio>
#include <fstream>
#include <string_view>
#include <thread>

#include "core/os/file_lock.hpp"
#include "core/os/mapped_file.hpp"
#include "core/os/program.hpp"

namespace {

void say(const char* line) {
  std::puts(line);
  std::fflush(stdout);
}

// Holds it until standard input ends.
void lock(const std::filesystem::path& path) {
  const engine::os::FileLock held(path, [] { say("waiting"); });
  say("locked");
  std::getchar();
}

// As the caches do, whose readers are gone by then.
void replace(const std::filesystem::path& path) {
  const std::filesystem::path partial = path.string() + ".partial";
  std::ofstream(partial, std::ios::binary) << "new\n";
  std::filesystem::rename(partial, path);
}

// Prints the file's last bytes, after their pages have been dropped.
void map(const std::filesystem::path& path) {
  const engine::os::MappedFile file(path);
  const auto end = file.bytes().last(4);
  file.read_ahead(end);
  file.drop_pages(end);
  std::fwrite(end.data(), 1, end.size(), stdout);
}

}  // namespace

int main(int count, char** given) {
  const auto arguments = engine::os::start_program(count, given);
  const std::string_view command = arguments[1];
  if (command == "lock") lock(arguments[2]);
  if (command == "replace") replace(arguments[2]);
  if (command == "map") map(arguments[2]);
  if (command == "sleep") std::this_thread::sleep_for(std::chrono::minutes(10));
}
