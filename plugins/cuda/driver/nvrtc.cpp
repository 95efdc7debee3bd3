#include "plugins/cuda/driver/nvrtc.hpp"

#include <algorithm>
#include <filesystem>
#include <memory>

#include "plugins/cuda/driver/library_names.hpp"

namespace engine::cuda {
namespace {

// From here on NVRTC starts the driver to keep a cache of its own, unless told not to. Older ones reject the option.
constexpr int first_version_with_cache = 12090;

// NVRTC asks for its builtins by bare name, which some builds cannot find even in their own folder.
void load_builtins_beside(const std::filesystem::path& nvrtc, int version) {
  std::error_code ignored;
  for (const auto& file : {std::filesystem::canonical(nvrtc, ignored), nvrtc}) {
    const auto builtins = file.parent_path() / builtins_file(version);
    if (file.has_parent_path() && std::filesystem::exists(builtins, ignored)) {
      const VendorLibrary stays_loaded(builtins.string());
      return;
    }
  }
}

std::string fetch(NvrtcProgram program, int (*get_size)(NvrtcProgram, size_t*), int (*get)(NvrtcProgram, char*)) {
  size_t size = 0;
  if (get_size(program, &size) != 0 || size == 0) return {};
  std::string bytes(size, '\0');
  return get(program, bytes.data()) == 0 ? bytes : std::string();
}

}  // namespace

Nvrtc::Nvrtc(const std::string& path) {
  const VendorLibrary library(path);
  Calls& calls = calls_;
  ENGINE_CUDA_NVRTC_CALLS(ENGINE_CUDA_REQUIRE_CALL)
  int major = 0;
  int minor = 0;
  if (calls.version(&major, &minor) != 0 || major == 0) throw LoadError(path + " does not tell its version");
  version_ = 1000 * major + 10 * minor;
  load_builtins_beside(library.path(), version_);
}

std::vector<int> Nvrtc::architectures() const {
  int count = 0;
  if (calls_.count_architectures(&count) != 0 || count <= 0) return {};
  std::vector<int> list(count);
  if (calls_.get_architectures(list.data()) != 0) return {};
  std::sort(list.begin(), list.end());
  return list;
}

Nvrtc::Output Nvrtc::compile(const SourceFile& source, std::span<const SourceFile> headers, const CodeTarget& target,
                             std::vector<std::string> options) const {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const SourceFile& header : headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  options.push_back("-arch=" + target.name());
  if (version_ >= first_version_with_cache) options.emplace_back("--no-cache");
  std::vector<const char*> arguments(options.size());
  std::transform(options.begin(), options.end(), arguments.begin(), [](const auto& text) { return text.c_str(); });

  Output output;
  NvrtcProgram program = nullptr;
  output.status =
      calls_.create(&program, source.text, source.name, static_cast<int>(headers.size()), texts.data(), names.data());
  if (output.status != 0) return output;
  const std::unique_ptr<NvrtcProgram, int (*)(NvrtcProgram*)> destroy(&program, calls_.destroy);

  output.status = calls_.compile(program, static_cast<int>(arguments.size()), arguments.data());
  output.log = fetch(program, calls_.log_size, calls_.get_log);
  output.log.erase(output.log.find_last_not_of(std::string_view("\0\n ", 3)) + 1);
  if (output.status != 0) return output;
  output.image = target.ptx ? fetch(program, calls_.ptx_size, calls_.get_ptx)
                            : fetch(program, calls_.cubin_size, calls_.get_cubin);
  return output;
}

}  // namespace engine::cuda
