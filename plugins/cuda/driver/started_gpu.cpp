#include "plugins/cuda/driver/started_gpu.hpp"

#include "plugins/cuda/driver/math_libraries.hpp"

namespace engine::cuda {
namespace {

class StartedGpu final : public Gpu {
 public:
  StartedGpu(const kit::Host& host, GpuSetup setup)
      : host_(host),
        setup_(std::move(setup)),
        context_(setup_.calls, setup_.device),
        compiler_(setup_.toolchain, setup_.target.tier, DiskCache(host.cache_folder())) {
    context_.make_current();
  }

  const Driver& driver() const override { return setup_.calls; }
  const Target& target() const override { return setup_.target; }
  const Compiler& compiler() const override { return compiler_; }
  void make_current() const override { context_.make_current(); }
  bool has_blas() const override { return !setup_.blas_path.empty(); }

  void multiply(const BlasProduct& product, StreamHandle stream) override {
    try {
      (blas_ ? *blas_ : blas_.emplace(load_blas(setup_.blas_path))).multiply(product, stream);
    } catch (const LoadError& error) {
      throw kit::Error("cublas_failed", std::string("cuBLAS does not load: ") + error.what(),
                       "Run without cuBLAS: --option cublas=none");
    }
  }

  bool generate_uniform(Address output, size_t count, uint64_t seed, StreamHandle stream) override {
    if (setup_.random_path.empty()) return false;
    try {
      (random_ ? *random_ : random_.emplace(load_random(setup_.random_path)))
          .generate_uniform(output, count, seed, stream);
      return true;
    } catch (const LoadError& error) {
      host_.warning(std::string("cuRAND does not load, so a kernel draws the numbers: ") + error.what());
      setup_.random_path.clear();
      return false;
    }
  }

 private:
  kit::Host host_;
  GpuSetup setup_;
  PrimaryContext context_;
  KernelCompiler compiler_;
  std::optional<Blas> blas_;
  std::optional<RandomGenerator> random_;
};

}  // namespace

std::unique_ptr<Gpu> make_gpu(const kit::Host& host, GpuSetup setup) {
  return std::make_unique<StartedGpu>(host, std::move(setup));
}

}  // namespace engine::cuda
