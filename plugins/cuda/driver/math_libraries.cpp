#include "plugins/cuda/driver/math_libraries.hpp"

#include <bit>
#include <filesystem>
#include <optional>

namespace engine::cuda {
namespace {

void check_blas(int status, const char* doing) {
  if (status == 0) return;
  throw kit::Error(status == blas_allocation_failed ? ENGINE_REASON_OUT_OF_MEMORY : "cublas_failed",
                   doing + (" failed with cuBLAS status " + std::to_string(status)),
                   "Run without cuBLAS: --option cublas=none", status);
}

void check_random(int status, const char* doing) {
  if (status == 0) return;
  throw kit::Error(status == generator_allocation_failed ? ENGINE_REASON_OUT_OF_MEMORY : "curand_failed",
                   doing + (" failed with cuRAND status " + std::to_string(status)),
                   "Run without cuRAND: --option curand=none", status);
}

int read_version(int (*get_property)(int, int*)) {
  int major = 0;
  int minor = 0;
  if (get_property(property_major_version, &major) != 0 || get_property(property_minor_version, &minor) != 0) {
    throw LoadError("it does not tell its version");
  }
  return 1000 * major + 10 * minor;
}

std::string blas_lt_path(const std::string& blas_path) {
  std::filesystem::path path = blas_path;
  std::string name = path.filename().string();
  const std::string_view stem = "cublas";
  if (const size_t found = name.find(stem); found != std::string::npos) name.insert(found + stem.size(), "Lt");
  return path.replace_filename(name).string();
}

}  // namespace

BlasCalls load_blas(const std::string& path) {
  // Left to itself, the loader may pair this cuBLAS with the Lt of another installation.
  std::error_code ignored;
  std::optional<VendorLibrary> lt_library;
  if (const std::string lt = blas_lt_path(path); std::filesystem::exists(lt, ignored)) lt_library.emplace(lt);
  VendorLibrary library(path);
  if (lt_library) library.search_also(*lt_library);
  BlasCalls calls;
  ENGINE_CUDA_BLAS_CALLS(ENGINE_CUDA_REQUIRE_CALL)
  calls.version = read_version(calls.get_property);
  if (const int lt = read_version(calls.get_lt_property); lt != calls.version) {
    throw LoadError("it is version " + version_text(calls.version) + ", but its cuBLASLt is " + version_text(lt));
  }
  return calls;
}

RandomCalls load_random(const std::string& path) {
  const VendorLibrary library(path);
  RandomCalls calls;
  ENGINE_CUDA_RANDOM_CALLS(ENGINE_CUDA_REQUIRE_CALL)
  if (calls.get_version(&calls.version) != 0) throw LoadError("it does not tell its version");
  return calls;
}

Blas::Blas(const BlasCalls& calls) : calls_(calls) { check_blas(calls_.create(&handle_), "starting cuBLAS"); }

Blas::~Blas() { calls_.destroy(handle_); }

void Blas::multiply(const BlasProduct& product, StreamHandle stream) {
  check_blas(calls_.set_stream(handle_, stream), "choosing a stream");
  const float zero = 0;
  const int type = product.bf16 ? blas_type_bf16 : blas_type_f16;
  // cuBLAS is column-major, so it sees each matrix transposed: output^T = weight * input^T.
  check_blas(calls_.multiply(handle_, blas_transposed, blas_as_stored, product.rows, product.tokens, product.depth,
                             &product.factor, std::bit_cast<const void*>(product.weight), type, product.depth,
                             std::bit_cast<const void*>(product.input), type, product.depth, &zero,
                             std::bit_cast<void*>(product.output), blas_type_f32, product.output_stride,
                             blas_compute_f32, blas_default_algorithm),
             "a matrix product");
}

RandomGenerator::RandomGenerator(const RandomCalls& calls) : calls_(calls) {
  check_random(calls_.create(&handle_, generator_philox), "starting cuRAND");
}

RandomGenerator::~RandomGenerator() { calls_.destroy(handle_); }

void RandomGenerator::generate_uniform(Address output, size_t count, uint64_t seed, StreamHandle stream) {
  check_random(calls_.set_stream(handle_, stream), "choosing a stream");
  check_random(calls_.set_seed(handle_, seed), "seeding");
  check_random(calls_.set_offset(handle_, 0), "rewinding the generator");
  check_random(calls_.generate_uniform(handle_, std::bit_cast<float*>(output), count), "drawing numbers");
}

}  // namespace engine::cuda
