// A plugin that runs `linear` through OpenBLAS, and inherits every other op from the kit's references.
//
// OpenBLAS is opened at run time. So the plugin builds without it, and where it is missing `engine doctor` says so.
#include <dlfcn.h>

#include <algorithm>
#include <climits>
#include <engine/kit/plugin.hpp>
#include <engine/kit/reference.hpp>

namespace {

using namespace engine::kit;

// From cblas.h, for the usual build with 32-bit integers.
constexpr int row_major = 101;
constexpr int as_stored = 111;
constexpr int transposed = 112;
using MatrixProduct = void(int order, int a_layout, int b_layout, int m, int n, int k, float alpha, const float* a,
                           int a_stride, const float* b, int b_stride, float beta, float* c, int c_stride);

// The library is never closed, because its threads live on.
class OpenBlas {
 public:
  explicit OpenBlas(const Options& options)
      : name_(options.count("openblas") != 0 ? options.at("openblas") : "libopenblas.so.0"),
        handle_(dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw Error("openblas_missing", std::string("cannot open OpenBLAS: ") + dlerror(), remedy);
    multiply = find<MatrixProduct>("cblas_sgemm");
    set_threads = find<void(int)>("openblas_set_num_threads");
    version = find<char*()>("openblas_get_config")();
    if (version.find("USE64BITINT") != std::string::npos) refuse("takes 64-bit integers");
  }

  std::string path() const {
    Dl_info found = {};
    return dladdr(reinterpret_cast<void*>(multiply), &found) != 0 ? found.dli_fname : name_;
  }

  MatrixProduct* multiply = nullptr;
  void (*set_threads)(int) = nullptr;
  std::string version;

 private:
  static constexpr const char* remedy = "Install OpenBLAS (libopenblas0 on Debian), or give --option openblas=FILE.";

  void refuse(const std::string& why) const { throw Error("openblas_unusable", name_ + " " + why, remedy); }

  template <typename Signature>
  Signature* find(const std::string& symbol) const {
    void* address = dlsym(handle_, symbol.c_str());
    if (address == nullptr) refuse("has no " + symbol);
    return reinterpret_cast<Signature*>(address);
  }

  std::string name_;
  void* handle_;
};

bool suits_openblas(const Node& node, const Value& weight) {
  return std::holds_alternative<op::Linear>(node.op) && weight.width() <= INT_MAX && weight.rows({}) <= INT_MAX;
}

class OpenBlasBackend final : public ReferenceBackend {
 public:
  OpenBlasBackend(const Host& host, const Options& options) : blas_(options) {
    if (host.threads() != 0) blas_.set_threads(static_cast<int>(host.threads()));
  }

  Verdict supports(const Model& model, const Program& program, const Node& node) override {
    if (node.input(1) != none && suits_openblas(node, program.values[node.input(1)])) return {Support::native};
    return ReferenceBackend::supports(model, program, node);
  }

  // The weight stays in its encoding. A panel of its rows at a time is decoded, and meets every token.
  bool run(const Call& call) override {
    const Tensor x = call.input(0);
    const Tensor weight = call.input(1);
    const Tensor bias = call.input(2);
    if (!weight || !suits_openblas(call.node, *weight.value) || x.rows > INT_MAX) return false;

    for (size_t row = 0; bias && row < x.rows; ++row) std::copy_n(bias.floats(), weight.rows, call.output.row(row));
    const int width = static_cast<int>(x.width);
    panel_.resize(panel_rows * x.width);
    for (size_t first = 0; first < weight.rows; first += panel_rows) {
      const size_t count = std::min(panel_rows, weight.rows - first);
      weight.decode(first, count, panel_.data());
      blas_.multiply(row_major, as_stored, transposed, static_cast<int>(x.rows), static_cast<int>(count), width, 1.0F,
                     x.floats(), width, panel_.data(), width, bias ? 1.0F : 0.0F, call.output.floats() + first,
                     static_cast<int>(weight.rows));
    }
    return true;
  }

 private:
  static constexpr size_t panel_rows = 256;  // a few megabytes: it is still in the cache when OpenBLAS reads it

  OpenBlas blas_;
  std::vector<float> panel_;
};

void list_devices(const Host& host, const Options& options, Findings& findings) {
  host.announce("dlopen of OpenBLAS");
  const OpenBlas blas(options);
  findings.libraries.push_back({"OpenBLAS", blas.path(), blas.version});

  Device& device = findings.devices.emplace_back();
  device.name = "OpenBLAS";
  device.kind = DeviceKind::cpu;
  device.priority = 10;  // below the CPU plugin's 50, so that installing this one does not change the automatic choice
}

std::unique_ptr<Backend> open_device(const Host& host, const Options& options, uint32_t device) {
  if (device != 0) throw Error(ENGINE_REASON_INVALID_ARGUMENT, "the only device is number 0");
  return std::make_unique<OpenBlasBackend>(host, options);
}

Plugin describe_plugin() { return {"1.0", {{"openblas", "The OpenBLAS library to open"}}, list_devices, open_device}; }

}  // namespace

ENGINE_EXPORT_PLUGIN(describe_plugin)
