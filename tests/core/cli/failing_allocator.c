/* Preloaded into `engine`, it makes every allocation fail from number FAIL_FROM on, or with FAIL_ONCE only that one. A
 * limit on memory seldom hits the small allocations of a destructor or of an error's own message. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

void* __libc_malloc(size_t size);

static atomic_long count;
static long first = -1;
static int once;

__attribute__((constructor)) static void read_settings(void) {
  const char* number = getenv("FAIL_FROM");
  if (number != NULL) first = strtol(number, NULL, 10);
  once = getenv("FAIL_ONCE") != NULL;
  unsetenv("LD_PRELOAD"); /* the probes are left alone */
}

__attribute__((visibility("default"))) void* malloc(size_t size) {
  const long number = count++;
  if (first < 0 || number < first || (once && number > first)) return __libc_malloc(size);
  errno = ENOMEM;
  return NULL;
}
