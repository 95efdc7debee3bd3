#include "plugins/cuda/discovery/library_shelf.hpp"

#include <sstream>

#include "plugins/cuda/discovery/library_search.hpp"
#include "plugins/cuda/driver/kernel_compiler.hpp"
#include "plugins/cuda/driver/math_libraries.hpp"

namespace engine::cuda {
namespace {

constexpr uint32_t loading_seconds = 60;  // hundreds of megabytes, perhaps over a network
constexpr SourceFile trial_source{"trial.cu", "extern \"C\" __global__ void trial() {}"};

// Only a compilation shows whether the builtins are there.
void try_nvrtc(Installation& library) {
  const Nvrtc nvrtc(library.path);
  library.version = library.toolkit = nvrtc.version();
  library.architectures = nvrtc.architectures();
  if (library.architectures.empty()) throw LoadError("it lists no architectures");
  const Nvrtc::Output output = nvrtc.compile(trial_source, {}, {library.architectures.back()}, {});
  library.lacks_builtins = output.status == nvrtc_builtin_operation_failure;
  if (output.image.empty())
    throw LoadError("an empty kernel gave status " + std::to_string(output.status) + " " + output.log);
}

void try_blas(Installation& library) { library.version = library.toolkit = load_blas(library.path).version; }

// cuRAND's major version stays 10: CUDA 11.8 has 10.3.0, CUDA 12 the later 10.3, and CUDA 13 has 10.4.
void try_random(Installation& library) {
  const int version = load_random(library.path).version;  // 1000 * major + 100 * minor + patch
  library.version = version / 1000 * 1000 + version % 1000 / 100 * 10;
  library.toolkit = version >= 10400 ? 13000 : version > 10300 ? 12000 : 11000;
}

std::string to_record(const Installation& library) {
  std::string record = std::to_string(library.version) + " " + std::to_string(library.toolkit);
  for (const int architecture : library.architectures) record += " " + std::to_string(architecture);
  return record;
}

void read_record(const std::string& record, Installation& library) {
  std::istringstream numbers(record);
  numbers.imbue(std::locale::classic());
  numbers >> library.version >> library.toolkit;
  for (int architecture = 0; numbers >> architecture;) library.architectures.push_back(architecture);
}

}  // namespace

LibraryShelf::LibraryShelf(const kit::Host& host, Settings settings)
    : host_(host),
      settings_(std::move(settings)),
      cache_(host.cache_folder()),
      folders_(library_folders(settings_.root, host.data_folder())) {}

const LibraryOption& LibraryShelf::option(Component component) const {
  return component == Component::nvrtc    ? settings_.nvrtc
         : component == Component::cublas ? settings_.cublas
                                          : settings_.curand;
}

std::variant<Choice, kit::Problem> LibraryShelf::choose(Component component, const Platform& platform) {
  const LibraryOption& named = option(component);
  std::vector<std::string> paths;
  if (!named) paths = find_libraries(folders_, key_of(component));
  if (named && !named->empty()) paths = {*named};

  std::optional<Choice> best;
  int least_distance = 0;
  std::optional<kit::Problem> first_problem;
  for (const std::string& path : paths) {
    const Installation& library = examine(component, path);
    const auto verdict = judge(component, library, platform);
    if (const auto* problem = std::get_if<kit::Problem>(&verdict)) {
      host_.debug(problem->message);
      if (!first_problem) first_problem = *problem;
    } else if (const Fit& fit = std::get<Fit>(verdict); !best || fit.distance < least_distance) {
      best = {library, fit.code};
      least_distance = fit.distance;
      if (least_distance == 0) break;
    }
  }
  if (best) return *best;

  kit::Problem problem = first_problem ? *first_problem : explain_absence(component, platform);
  if (named) problem.remedy = "Leave out the option " + key_of(component) + ", so that a copy is searched for.";
  return problem;
}

std::string LibraryShelf::trial_image(const Choice& nvrtc) const {
  const std::string key = "trial " + nvrtc.code.name() + installation_stamp(nvrtc.library.path);
  if (auto image = cache_.read(key)) return std::move(*image);
  host_.announce("nvrtcCompileProgram", loading_seconds);
  std::string image = load_nvrtc(nvrtc.library.path).compile(trial_source, {}, nvrtc.code, {}).image;
  if (!image.empty()) cache_.write(key, image);
  return image;
}

const Installation& LibraryShelf::examine(Component component, const std::string& path) {
  const auto [place, is_new] = examined_.try_emplace({component, path}, Installation{path});
  Installation& library = place->second;
  if (!is_new) return library;

  const std::string key = ENGINE_VERSION + key_of(component) + installation_stamp(path);
  if (const auto record = cache_.read(key)) {
    read_record(*record, library);
    return library;
  }
  host_.announce(("loading " + path).c_str(), loading_seconds);
  try {
    (component == Component::nvrtc ? try_nvrtc : component == Component::cublas ? try_blas : try_random)(library);
    cache_.write(key, to_record(library));
  } catch (const LoadError& error) {
    library.failure = error.what();
  }
  return library;
}

}  // namespace engine::cuda
