// The plugin's only file that calls the operating system. This one is for Linux.
#include "plugins/cuda/discovery/machine.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

namespace engine::cuda {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool present(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

Texts lines_of(const std::string& path) {
  Texts lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

std::string first_line(const std::string& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

Texts split_path(const std::string& list) {
  Texts parts;
  std::istringstream stream(list + ":");
  for (std::string part; !list.empty() && std::getline(stream, part, ':');) parts.push_back(part);
  return parts;
}

// The names in a folder that start so, the highest version first.
Texts names_in(const std::string& folder, std::string_view start = "") {
  Texts names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::string name = entry->path().filename().string();
    if (name.starts_with(start)) names.push_back(std::move(name));
  }
  std::sort(names.begin(), names.end(),
            [](const auto& a, const auto& b) { return strverscmp(a.c_str(), b.c_str()) > 0; });
  return names;
}

// Adds what exists of base + pattern, where a name in the pattern may end in a star. The base is taken literally.
void add_matches(Texts& paths, const std::string& base, const std::string& pattern) {
  const size_t star = pattern.find('*');
  if (star == std::string::npos) {
    if (present(base + pattern)) paths.push_back(base + pattern);
    return;
  }
  const size_t name = pattern.rfind('/', star) + 1;
  const std::string folder = base + pattern.substr(0, name);
  for (const std::string& match : names_in(folder, pattern.substr(name, star - name))) {
    add_matches(paths, folder + match, pattern.substr(star + 1));
  }
}

// The layout of a toolkit, a conda environment or a Python installation with NVIDIA's wheels.
void add_prefix(Texts& folders, const std::string& prefix) {
  if (!prefix.starts_with('/')) return;
  for (const char* pattern :
       {"/lib64", "/lib", "/targets/*/lib", "/lib/python3*/site-packages/nvidia/*/lib",
        "/lib64/python3*/site-packages/nvidia/*/lib", "/lib/python3*/dist-packages/nvidia/*/lib"}) {
    add_matches(folders, prefix, pattern);
  }
}

// A plugin that came in a wheel has NVIDIA's wheels for neighbours, whether or not their environment is activated.
void add_neighbouring_wheels(Texts& folders) {
  Dl_info own{};
  if (dladdr(reinterpret_cast<void*>(&add_neighbouring_wheels), &own) == 0) return;
  const std::string path = own.dli_fname;
  const size_t package = path.rfind("/engine_llm/native/");
  if (path.starts_with('/') && package != std::string::npos)
    add_matches(folders, path.substr(0, package), "/nvidia/*/lib");
}

void add_loader_folders(Texts& folders, const std::string& root) {
  Texts files;
  add_matches(files, root, "/etc/ld.so.conf.d/*");
  std::sort(files.begin(), files.end());
  files.push_back(root + "/etc/ld.so.conf");
  for (const std::string& file : files) {
    for (const std::string& line : lines_of(file)) {
      if (line.starts_with('/')) add_matches(folders, root + line.substr(0, line.find_first_of(" \t\r#")), "");
    }
  }
}

std::string group_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  group entry{};
  group* found = nullptr;
  std::vector<char> buffer(size_t{1} << 16);
  getgrgid_r(status.st_gid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->gr_name : std::to_string(status.st_gid);
}

DeviceNode try_node(const std::string& path) {
  using State = DeviceNode::State;
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK);
  if (file >= 0) {
    close(file);
    return {State::opens};
  }
  if (errno == EACCES) return {State::denied, group_of(path)};
  return {errno == ENOENT ? State::absent : errno == EPERM ? State::revoked : State::broken};
}

std::string read_module_version(const std::string& root) {
  if (std::string version = first_line(root + "/sys/module/nvidia/version"); !version.empty()) return version;
  // "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06  Sun Jul 27 ..."
  std::istringstream words(first_line(root + "/proc/driver/nvidia/version"));
  for (std::string word; words >> word;) {
    if (word.find('.') != std::string::npos && word.find_first_not_of("0123456789.") == std::string::npos) return word;
  }
  return {};
}

}  // namespace

std::vector<InstalledCard> read_cards(const std::string& root) {
  std::map<std::string, InstalledCard> by_address;
  const std::string bus = root + "/sys/bus/pci/devices/";
  for (const std::string& address : names_in(bus)) {
    const std::string device = bus + address;
    if (first_line(device + "/vendor") != "0x10de" || !first_line(device + "/class").starts_with("0x03")) continue;
    std::error_code unbound;
    by_address[address] = {address, fs::read_symlink(device + "/driver", unbound).filename().string()};
  }

  // Some sandboxes show these and no PCI bus.
  const std::string driven = root + "/proc/driver/nvidia/gpus/";
  for (const std::string& address : names_in(driven)) {
    InstalledCard& card = by_address[address] = {address, "nvidia"};
    for (const std::string& line : lines_of(driven + address + "/information")) {
      const size_t value = line.find_first_not_of(" \t", line.find(':') + 1);
      if (line.starts_with("Model:") && value != std::string::npos) card.name = line.substr(value);
    }
  }

  std::vector<InstalledCard> cards;
  cards.reserve(by_address.size());
  for (auto& [address, card] : by_address) cards.push_back(std::move(card));
  return cards;
}

Machine read_machine(const std::string& root) {
  const std::string sleeps = first_line(root + "/sys/power/suspend_stats/success");
  return {.cards = read_cards(root),
          .module_version = read_module_version(root),
          .uvm_loaded = present(root + "/sys/module/nvidia_uvm"),
          .control = try_node(root + "/dev/nvidiactl"),
          .uvm = try_node(root + "/dev/nvidia-uvm"),
          .nvswitch = !names_in(root + "/dev", "nvidia-nvswitch").empty(),
          .container = present(root + "/.dockerenv") || present(root + "/run/.containerenv") ||
                       present(root + "/run/secrets/kubernetes.io"),
          .wsl = first_line(root + "/proc/sys/kernel/osrelease").find("icrosoft") != std::string::npos,
          .has_slept = !sleeps.empty() && sleeps != "0",
          .visible_devices = read_visible_devices()};
}

std::optional<std::string> read_visible_devices() {
  const char* value = std::getenv("CUDA_VISIBLE_DEVICES");
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::vector<std::string> library_folders(const std::string& root, const std::string& data_folder) {
  Texts folders;
  for (const std::string& folder : split_path(environment("LD_LIBRARY_PATH"))) {
    if (folder.starts_with('/')) add_matches(folders, folder, "");
  }
  if (data_folder.starts_with('/')) add_matches(folders, data_folder, "/cuda/*/nvidia/*/lib");
  add_neighbouring_wheels(folders);
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"})
    add_prefix(folders, environment(name));
  for (const std::string& folder : split_path(environment("PYTHONPATH"))) {
    if (folder.starts_with('/')) add_matches(folders, folder, "/nvidia/*/lib");
  }
  add_loader_folders(folders, root);

  Texts prefixes;
  for (const char* pattern : {"/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/usr/local/nvidia", "/usr/local",
                              "/usr", "/usr/lib/wsl", "/run/opengl-driver", "/opt/conda"}) {
    add_matches(prefixes, root, pattern);
  }
  if (const std::string home = environment("HOME"); !home.empty()) {
    for (const char* name : {"/.local", "/miniforge3", "/miniconda3", "/anaconda3"}) add_matches(prefixes, home, name);
  }
  for (const std::string& prefix : prefixes) add_prefix(folders, prefix);
  for (const char* pattern :
       {"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib/x86_64-linux-gnu/nvidia/current",
        "/usr/lib/aarch64-linux-gnu/nvidia/current"}) {
    add_matches(folders, root, pattern);
  }

  std::set<std::string> seen;
  Texts distinct;
  for (const std::string& folder : folders) {
    if (seen.insert(real_path(folder)).second) distinct.push_back(folder);
  }
  return distinct;
}

bool loader_searches_working_directory() {
  const Texts folders = split_path(environment("LD_LIBRARY_PATH"));
  return std::any_of(folders.begin(), folders.end(), [](const auto& folder) { return !folder.starts_with('/'); });
}

std::vector<std::string> find_libraries(const std::vector<std::string>& folders, const std::string& stem) {
  Texts paths;
  std::set<std::string> seen;
  for (const std::string& folder : folders) {
    if (fs::path(folder).filename() == "stubs") continue;
    for (const std::string& name : names_in(folder, stem + ".so.")) {
      std::string path = (fs::path(folder) / name).string();
      if (present(path) && seen.insert(real_path(path)).second) paths.push_back(std::move(path));
    }
  }
  return paths;
}

std::string real_path(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? path : real.string();
}

std::string installation_stamp(const std::string& library) {
  const fs::path file = real_path(library);
  std::string stamp = environment("LD_LIBRARY_PATH");
  for (const fs::path& path : {file, file.parent_path()}) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) continue;
    stamp += "\n" + path.string();
    for (const int64_t number : {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}) {
      stamp += " " + std::to_string(number);
    }
  }
  return stamp;
}

}  // namespace engine::cuda
