/* A plugin that goes wrong in the way that the variable FAULT names, and otherwise returns no table. */
#include <engine/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

void provided_elsewhere(void);

static int has_fault(const char* name) {
  const char* fault = getenv("FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

/* The variable DESCENDANT has its command line. */
static void leave_descendant(void) {
  char* command = getenv("DESCENDANT");
  STARTUPINFOA start = {.cb = sizeof start};
  PROCESS_INFORMATION started;
  if (!CreateProcessA(NULL, command, NULL, NULL, FALSE, DETACHED_PROCESS, NULL, NULL, &start, &started)) exit(9);
}

ENGINE_PLUGIN_EXPORT const EnginePlugin* engine_plugin_entry(uint32_t host_major, uint32_t host_minor) {
  (void)host_major;
  (void)host_minor;
#ifdef NEEDS_LIBRARY
  provided_elsewhere();
#endif
  static int* volatile nowhere = NULL;
  if (has_fault("crash")) *nowhere = 1;
  if (has_fault("illegal")) __builtin_trap();
  if (has_fault("abort")) abort();
  if (has_fault("exit")) {
    fputs("fatal: no licence\n", stderr);
    exit(7);
  }
  if (has_fault("hang")) {
    leave_descendant();
    Sleep(INFINITE);
  }
  return NULL;
}
