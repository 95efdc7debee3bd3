#include "core/os/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/base/error.hpp"

namespace engine::os {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

class ReadableFile {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit ReadableFile(const std::filesystem::path& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) bad_input("cannot open {}: {}", path.string(), last_error());
  }
  ~ReadableFile() { close(descriptor_); }
  ReadableFile(const ReadableFile&) = delete;
  ReadableFile& operator=(const ReadableFile&) = delete;

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

void advise(std::span<const std::byte> range, int advice) {
  const size_t within_page = reinterpret_cast<uintptr_t>(range.data()) % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(const_cast<std::byte*>(range.data()) - within_page, range.size() + within_page, advice);
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  const ReadableFile file(path);
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) fail("cannot examine {}: {}", path.string(), last_error());
  if (!S_ISREG(status.st_mode)) bad_input("cannot read {}: it is not a regular file", path.string());
  size_ = static_cast<size_t>(status.st_size);
  if (size_ == 0) return;
  address_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address_ == MAP_FAILED) fail("cannot map {} ({}): {}", path.string(), format_bytes(size_), last_error());
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) munmap(address_, size_);
}

void MappedFile::read_ahead(std::span<const std::byte> range) const {
  if (holds(range)) advise(range, MADV_WILLNEED);
}

// MADV_DONTNEED would zero memory that no file backs, so the bounds matter.
void MappedFile::drop_pages(std::span<const std::byte> range) const {
  if (holds(range)) advise(range, MADV_DONTNEED);
}

}  // namespace engine::os
