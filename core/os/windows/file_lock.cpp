#include "core/os/file_lock.hpp"

#include "core/base/error.hpp"
#include "platform/windows/win32.hpp"

namespace engine::os {
namespace {

bool lock(HANDLE file, DWORD flags) {
  OVERLAPPED from_the_start{};
  return LockFileEx(file, LOCKFILE_EXCLUSIVE_LOCK | flags, 0, 1, 0, &from_the_start) != 0;
}

}  // namespace

FileLock::FileLock(const std::filesystem::path& path, const std::function<void()>& before_waiting) {
  platform::Handle file = platform::own(CreateFileW(path.c_str(), GENERIC_READ | GENERIC_WRITE,
                                                    FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                                                    OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr));
  if (!file) {
    const std::string cause = platform::error_text();
    fail("cannot create {}: {}", path.string(), cause);
  }
  // Any other error is a file system without locks, where going on unlocked beats not working at all.
  if (!lock(file.get(), LOCKFILE_FAIL_IMMEDIATELY) && GetLastError() == ERROR_LOCK_VIOLATION) {
    before_waiting();
    lock(file.get(), 0);
  }
  descriptor_ = reinterpret_cast<intptr_t>(file.release());
}

FileLock::~FileLock() {
  const platform::Handle file(reinterpret_cast<HANDLE>(descriptor_));
  UnlockFile(file.get(), 0, 0, 1, 0);  // closing alone may free it only later
}

}  // namespace engine::os
