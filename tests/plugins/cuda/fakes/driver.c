/* libcuda.so.1 for cards that run nothing. With OLD_DRIVER it has only what tells its version. */
#include "behaviour.h"

int cuDriverGetVersion(int* version) {
  if (number_of("stub", 0)) return 34;
  *version = number_of("version", 13000);
  return 0;
}

#ifndef OLD_DRIVER
#include <signal.h>

enum { mebibyte = 1 << 20, total_mebibytes = 24576 };

/* The key "architecture1" is for card 1, and "architecture" for any. */
static int of_card(int card, const char* key, int otherwise) {
  char own[48];
  snprintf(own, sizeof own, "%s%d", key, card);
  return number_of(own, number_of(key, otherwise));
}

static int give(void** handle) {
  *handle = behaviour;
  return 0;
}

int cuInit(unsigned flags) {
  if (number_of("crash", 0)) raise(SIGSEGV);
  return number_of("init", 0);
}

int cuDeviceGetCount(int* count) {
  *count = number_of("cards", 1);
  return 0;
}

int cuDeviceGet(int* card, int index) {
  *card = index;
  return 0;
}

int cuDeviceGetName(char* name, int size, int card) {
  snprintf(name, size, "NVIDIA Fake %d", of_card(card, "architecture", 86));
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int card) {
  const int architecture = of_card(card, "architecture", 86);
  switch (attribute) {
    case 16:
      *value = 82;
      return 0;
    case 18:
      *value = of_card(card, "integrated", 0);
      return 0;
    case 20:
      *value = of_card(card, "mode", 0);
      return 0;
    case 75:
      *value = architecture / 10;
      return 0;
    case 76:
      *value = architecture % 10;
      return 0;
    case 97:
      *value = (architecture == 90 ? 227 : 99) * 1024;
      return 0;
    default:
      return 1;
  }
}

int cuDeviceGetUuid_v2(char* uuid, int card) {
  memset(uuid, 0xa0 + card, 16);
  return 0;
}

int cuDeviceGetPCIBusId(char* address, int size, int card) {
  snprintf(address, size, "0000:%02X:00.0", 10 + card);
  return 0;
}

int cuDeviceTotalMem_v2(size_t* bytes, int card) {
  *bytes = (size_t)total_mebibytes * mebibyte;
  return 0;
}

int cuDevicePrimaryCtxRetain(void** context, int card) {
  const int result = of_card(card, "context", 0);
  if (result == 0) record("retain", "context");
  return result != 0 ? result : give(context);
}

int cuDevicePrimaryCtxRelease_v2(int card) {
  record("release", "context");
  return 0;
}

int cuMemGetInfo_v2(size_t* free_bytes, size_t* total) {
  *free_bytes = (size_t)number_of("free_mebibytes", 2048) * mebibyte;
  return cuDeviceTotalMem_v2(total, 0);
}

int cuMemAlloc_v2(unsigned long long* address, size_t bytes) {
  *address = 1ULL << 40;
  return 0;
}

int cuMemHostAlloc(void** memory, size_t bytes, unsigned flags) {
  *memory = calloc(bytes, 1);
  return 0;
}

int cuMemFreeHost(void* memory) {
  free(memory);
  return 0;
}

int cuMemHostGetDevicePointer_v2(void** address, void* memory, unsigned flags) {
  *address = memory;
  return 0;
}

int cuMemcpyDtoHAsync_v2(void* target, unsigned long long source, size_t bytes, void* stream) {
  memset(target, 0, bytes);
  return 0;
}

/* It takes the fake NVRTC's images and real CUBINs, and nothing damaged. */
int cuModuleLoadData(void** module, const char* image) {
  const int whole = strncmp(image, "\177ELF", 4) == 0 || strcmp(image, "cubin") == 0 || strcmp(image, "ptx") == 0;
  give(module);
  return whole ? number_of("module", 0) : 200;
}

int cuLaunchKernelEx(const void* config, void* function, void** parameters, void** extra) {
  return number_of("launch", 0);
}

int cuStreamEndCapture(void* stream, void** graph) { return give(graph); }

#define GIVES(name) \
  int name(void** handle) { return give(handle); }
GIVES(cuStreamCreate)
GIVES(cuEventCreate)
GIVES(cuModuleGetFunction)
GIVES(cuGraphInstantiateWithFlags)

#define SUCCEEDS(name) \
  int name(void) { return 0; }
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemcpyHtoDAsync_v2)
SUCCEEDS(cuMemcpyDtoDAsync_v2)
SUCCEEDS(cuMemsetD8Async)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuStreamBeginCapture_v2)
SUCCEEDS(cuGraphLaunch)
SUCCEEDS(cuGraphDestroy)
SUCCEEDS(cuGraphExecDestroy)
#endif
