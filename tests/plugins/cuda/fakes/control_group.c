/* Preloaded, it refuses NVIDIA's control node as a control group's device filter does. No file mode gives EPERM. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

int open(const char* path, int flags, ...) {
  if (strstr(path, "/dev/nvidiactl") != NULL) {
    errno = EPERM;
    return -1;
  }
  va_list rest;
  va_start(rest, flags);
  const int mode = (flags & O_CREAT) != 0 ? va_arg(rest, int) : 0;
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}
