/* libcublas.so and libcurand.so in one. */
#include "behaviour.h"

static int tell(int version, int property, int* value) {
  *value = property == 0 ? version / 1000 : version % 1000 / 10;
  return 0;
}

int cublasGetProperty(int property, int* value) { return tell(number_of("version", 0), property, value); }

int cublasLtGetProperty(int property, int* value) {
  return tell(number_of("lt_version", number_of("version", 0)), property, value);
}

int curandGetVersion(int* version) {
  *version = number_of("version", 0);
  return 0;
}

#define RECORDS(name)      \
  int name(void) {         \
    record("call", #name); \
    return 0;              \
  }
RECORDS(cublasCreate_v2)
RECORDS(cublasDestroy_v2)
RECORDS(cublasSetStream_v2)
RECORDS(cublasGemmEx)
RECORDS(curandCreateGenerator)
RECORDS(curandDestroyGenerator)
RECORDS(curandSetStream)
RECORDS(curandSetPseudoRandomGeneratorSeed)
RECORDS(curandSetGeneratorOffset)
RECORDS(curandGenerateUniform)
