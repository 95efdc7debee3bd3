/* A fake library reads how to behave from the KEY=VALUE lines of the file ".NAME" beside it, so each copy can differ.
 */
#pragma once

#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

static char behaviour[4096] = "\n";

/* The value runs to the end of its line. */
static inline const char* text_of(const char* key) {
  char start[64];
  snprintf(start, sizeof start, "\n%s=", key);
  const char* line = strstr(behaviour, start);
  return line != NULL ? line + strlen(start) : NULL;
}

static inline int number_of(const char* key, int otherwise) {
  const char* text = text_of(key);
  return text != NULL ? (int)strtol(text, NULL, 10) : otherwise;
}

/* Appends a line to the file that FAKE_CUDA_LOG names. */
static inline void record(const char* event, const char* detail) {
  const char* path = getenv("FAKE_CUDA_LOG");
  FILE* log = path != NULL ? fopen(path, "a") : NULL;
  if (log == NULL) return;
  fprintf(log, "%s %s\n", event, detail);
  fclose(log);
}

/* The caller frees it. */
static char* own_path(void) {
#ifdef _WIN32
  HMODULE self = NULL;
  char* path = calloc(MAX_PATH, 1);
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, behaviour, &self);
  GetModuleFileNameA(self, path, MAX_PATH);
  *strrchr(path, '\\') = '/';
  return path;
#else
  Dl_info self;
  return dladdr(behaviour, &self) != 0 ? realpath(self.dli_fname, NULL) : NULL;
#endif
}

__attribute__((constructor)) static void read_behaviour(void) {
  char* library = own_path();
  if (library == NULL) abort();
  const char* name = strrchr(library, '/') + 1;
  char path[4096];
  snprintf(path, sizeof path, "%.*s.%s", (int)(name - library), library, name);
  record("load", name);
  free(library);
  FILE* file = fopen(path, "r");
  if (file == NULL) return;
  behaviour[1 + fread(behaviour + 1, 1, sizeof behaviour - 2, file)] = '\0';
  fclose(file);
}
