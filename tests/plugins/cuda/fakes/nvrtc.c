/* libnvrtc.so, whose every image is the word "cubin" or "ptx". */
#include "behaviour.h"

static int version(void) { return number_of("version", 13000); }

static int list_architectures(int* list) {
  int count = 0;
  char* end = NULL;
  for (const char* text = text_of("architectures"); *text != '\n'; text = end) list[count++] = strtol(text, &end, 10);
  return count;
}

static int give_size(size_t* size, const char* text) {
  *size = strlen(text) + 1;
  return 0;
}

static int give_text(char* target, const char* text) {
  strcpy(target, text);
  return 0;
}

int nvrtcVersion(int* major, int* minor) {
  *major = version() / 1000;
  *minor = version() % 1000 / 10;
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
  int list[64];
  *count = list_architectures(list);
  return 0;
}

int nvrtcGetSupportedArchs(int* list) { return list_architectures(list) > 0 ? 0 : 1; }

int nvrtcCreateProgram(const char** program, const char* source, const char* name) {
  *program = name;
  return 0;
}

int nvrtcDestroyProgram(void* program) { return 0; }

int nvrtcCompileProgram(const char* program, int count, const char* const* options) {
  char line[1024];
  int length = snprintf(line, sizeof line, "%s", program);
  for (int i = 0; i < count; ++i) length += snprintf(line + length, sizeof line - length, " %s", options[i]);
  record("compile", line);
  if (strstr(line, "--no-cache") != NULL && version() < 12090) return 5;
  return number_of(strcmp(program, "trial.cu") == 0 ? "trial" : "kernels", 0);
}

int nvrtcGetProgramLogSize(void* program, size_t* size) { return give_size(size, "the compiler's log"); }
int nvrtcGetProgramLog(void* program, char* log) { return give_text(log, "the compiler's log"); }
int nvrtcGetCUBINSize(void* program, size_t* size) { return give_size(size, "cubin"); }
int nvrtcGetCUBIN(void* program, char* image) { return give_text(image, "cubin"); }
int nvrtcGetPTXSize(void* program, size_t* size) { return give_size(size, "ptx"); }
int nvrtcGetPTX(void* program, char* image) { return give_text(image, "ptx"); }
