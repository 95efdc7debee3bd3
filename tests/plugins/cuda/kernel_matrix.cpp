// Compiles every kernel file for one architecture, as the plugin would: cuda_kernel_matrix ARCHITECTURE [NVRTC]
// It needs no GPU. Of the modules that a model of every op and format needs, it takes a few that cover every macro
// value.
#include <algorithm>
#include <engine/kit/builder.hpp>
#include <engine/kit/encodings.hpp>
#include <iostream>

#include "plugins/cuda/discovery/library_search.hpp"
#include "plugins/cuda/driver/kernel_compiler.hpp"
#include "plugins/cuda/execution/blueprint.hpp"

namespace engine::cuda {
namespace {

using Traits = std::set<std::string>;
constexpr int skipped = 77;

class ModelParts {
 public:
  explicit ModelParts(kit::Model& model) : model_(model), builder_(model) {}

  void add_projection(const std::vector<std::string>& formats, const std::optional<kit::Op>& norm,
                      int64_t width = 512) {
    kit::ValueId x = input(width);
    if (norm) x = builder_.add(*norm, {x});
    for (const std::string& format : formats) {
      builder_.output(builder_.add(kit::op::Linear{}, {x, builder_.constant({"weight", format, {512, width}})}));
    }
  }

  void add_projection_after_norm_block() {
    const kit::ValueId x =
        builder_.add(kit::op::Binary{}, {input(512), builder_.add(kit::op::RmsNorm{}, {input(512)})});
    builder_.output(builder_.add(kit::op::Linear{}, {x, builder_.constant({"weight", "q4_k", {512, 512}})}));
  }

  void add_attention(uint32_t key_size, uint32_t value_size, const std::string& element, float soft_cap) {
    kit::Node node{kit::op::Attention{.heads = 4, .kv_heads = 1, .soft_cap = soft_cap},
                   {input(4 * key_size), input(key_size), input(value_size)}};
    node.cache = model_.caches.size();
    model_.caches.push_back({kit::CacheKind::paged, element, 0, 1, key_size, value_size});
    model_.pool_count = 1;
    builder_.output(builder_.add(node));
  }

  void add_experts(const std::string& format, bool exact) {
    const kit::ValueId x = input(512);
    builder_.add(kit::op::MoeRoute{.top_k = 2}, {input(8)});
    std::vector<kit::ValueId> inputs = builder_.last_outputs();
    inputs.insert(inputs.begin(), x);
    for (int i = 0; i < 3; ++i) inputs.push_back(builder_.constant({"experts", format, {8, 512, 512}}));
    builder_.output(builder_.add({.op = kit::op::MoeFfn{}, .inputs = inputs, .exact = exact}));
  }

  void add_embedding(const std::string& format) {
    const kit::ValueId ids = builder_.input({.type = kit::Type::i32, .axis = kit::Axis::tokens});
    builder_.output(builder_.add(kit::op::Embed{}, {builder_.constant({"table", format, {16, 512}}), ids}));
  }

  void add_recurrence() {
    const auto floats = [&](const std::vector<int64_t>& dimensions) {
      return builder_.constant({"floats", "f32", dimensions});
    };
    const auto add = [&](kit::Node node, uint32_t rows, uint32_t columns) {
      node.cache = model_.caches.size();
      model_.caches.push_back({kit::CacheKind::slot, "f32", 0, 1, rows, columns});
      return builder_.add(node);
    };
    const kit::ValueId x = add({kit::op::CausalConv{}, {input(384), floats({384, 4})}}, 3, 384);
    builder_.output(add({kit::op::GatedDelta{.key_size = 128}, {x, input(2), floats({1}), floats({1})}}, 128, 128));
  }

  void add_sampled_output() {
    const kit::ValueId rows = builder_.add(kit::op::SelectRows{}, {input(512)});
    builder_.output(builder_.add(kit::op::Softmax{}, {builder_.add(kit::op::Unary{kit::Function::tanh}, {rows})}));
  }

 private:
  kit::ValueId input(int64_t width) { return builder_.input({.axis = kit::Axis::tokens, .dimensions = {width}}); }

  kit::Model& model_;
  kit::ProgramBuilder builder_;
};

kit::Model make_model() {
  kit::Model model;
  ModelParts parts(model);
  parts.add_projection({"q4_0", "q4_1", "q5_0"}, std::nullopt);
  parts.add_projection({"q5_1", "q8_0", "q2_k"}, kit::op::RmsNorm{});
  parts.add_projection({"q4_k", "q5_k", "q6_k"}, kit::op::LayerNorm{});
  parts.add_projection({"q3_k", "iq4_nl", "iq4_xs"}, std::nullopt);
  parts.add_projection({"mxfp4", "iq3_s"}, std::nullopt);
  parts.add_projection({"iq2_wide", "iq3_wide"}, std::nullopt);
  parts.add_projection({"f32", "f16", "bf16"}, kit::op::RmsNorm{});
  parts.add_projection_after_norm_block();
  parts.add_experts("q4_k", false);
  parts.add_experts("f16", false);
  parts.add_experts("q4_k", true);
  parts.add_recurrence();
  parts.add_embedding("f16");
  parts.add_embedding("bf16");
  parts.add_projection({"f16"}, std::nullopt, 100);
  parts.add_attention(128, 128, "f16", 0);
  parts.add_attention(512, 512, "f16", 30);
  parts.add_attention(80, 64, "q8", 0);
  parts.add_attention(64, 64, "f32", 0);
  parts.add_sampled_output();
  return model;
}

// A product decodes each format in one way for a single token and in another for several.
Traits traits_of(const ModuleSpec& spec) {
  const bool single = std::count(spec.defines.begin(), spec.defines.end(), "TOKEN_TILES=0") > 0;
  Traits traits = {spec.file};
  for (const std::string& define : spec.defines) {
    if (define.starts_with("ROW_WARPS") || define.starts_with("COLUMN_WARPS")) continue;  // they only bound loops
    const bool is_format = define.starts_with("FORMAT");
    traits.insert(spec.file + " " +
                  (is_format ? define.substr(define.find('=') + 1) + (single ? " single" : "") : define));
  }
  return traits;
}

// Takes whichever module adds the most to `covered`, until none adds anything.
std::vector<ModuleSpec> choose_cover(const std::set<ModuleSpec>& modules, Traits& covered) {
  const auto gain = [&](const ModuleSpec& spec) {
    const Traits traits = traits_of(spec);
    return std::count_if(traits.begin(), traits.end(), [&](const auto& trait) { return !covered.contains(trait); });
  };
  std::vector<ModuleSpec> chosen;
  while (true) {
    const ModuleSpec& best = *std::max_element(modules.begin(), modules.end(),
                                               [&](const auto& a, const auto& b) { return gain(a) < gain(b); });
    if (gain(best) == 0) return chosen;
    chosen.push_back(best);
    covered.merge(traits_of(best));
  }
}

// Below Turing no kernel uses tensor cores, so the files that do are never asked for.
void require_coverage(const Traits& covered, int tier) {
  Traits needed;
  for (const SourceFile& source : kernel_sources()) {
    if (std::string_view(source.name).ends_with(".cu")) needed.insert(source.name);
  }
  if (tier < 75) {
    for (const char* file : {"product.cu", "expert_product.cu", "attention_decode.cu", "attention_prefill.cu"})
      needed.erase(file);
  }
  for (const kit::Encoding& encoding : kit::encodings()) {
    if (find_format(encoding.name)) needed.insert("decode_weights.cu " + std::string(encoding.name));
  }
  for (const std::string& trait : needed) {
    if (!covered.contains(trait)) throw std::runtime_error("the sample model does not reach " + trait);
  }
}

int block_shared_kilobytes(int architecture) {
  const std::map<int, int> unusual = {{70, 96}, {75, 64}, {80, 163}, {90, 227}, {100, 227}};
  return unusual.contains(architecture) ? unusual.at(architecture) : 99;
}

std::string find_nvrtc(int architecture) {
  for (const std::string& path : find_libraries(library_folders("", ""), "nvrtc")) {
    try {
      const std::vector<int> listed = Nvrtc(path).architectures();
      if (std::binary_search(listed.begin(), listed.end(), architecture)) return path;
    } catch (const LoadError& error) {
      std::cout << error.what() << "\n";
    }
  }
  return {};
}

int compile_all(int architecture, const std::string& nvrtc) {
  const Target target{tier_of(architecture), 80, block_shared_kilobytes(architecture) << 10};
  const Blueprint blueprint(make_model(), {{256, 4, 4}, 1024, 64}, target, true);
  Traits covered;
  const std::vector<ModuleSpec> modules = choose_cover(blueprint.kernels.modules(), covered);
  require_coverage(covered, target.tier);

  const int version = Nvrtc(nvrtc).version();
  const KernelCompiler compiler({nvrtc, version, "", {architecture}}, target.tier, DiskCache(""));
  size_t compiled = 0;
  for (const ModuleSpec& module : modules) {
    try {
      compiled += compiler.compile(module).starts_with("\177ELF") ? 1 : 0;
    } catch (const kit::Error& error) {
      std::cout << error.what() << "\n";
    }
  }
  std::cout << "sm_" << architecture << ", NVRTC " << version_text(version) << ": " << compiled << " of "
            << modules.size() << " modules compiled\n";
  return compiled == modules.size() ? 0 : 1;
}

}  // namespace
}  // namespace engine::cuda

int main(int count, char** arguments) try {
  if (count < 2 || count > 3) throw std::runtime_error("usage: cuda_kernel_matrix ARCHITECTURE [NVRTC]");
  const int architecture = std::stoi(arguments[1]);
  const std::string nvrtc = count == 3 ? arguments[2] : engine::cuda::find_nvrtc(architecture);
  if (count == 3 || !nvrtc.empty()) return engine::cuda::compile_all(architecture, nvrtc);
  std::cout << "skipped: no NVRTC for sm_" << architecture << " is installed\n";
  return engine::cuda::skipped;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
