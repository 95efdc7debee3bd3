#include "core/hub/cache.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <random>

#include "core/base/error.hpp"
#include "core/hub/settings.hpp"

namespace engine::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view folder_prefix = "models--";

// Below a folder that need not exist, relative to it. Broken links are left out.
std::set<std::string> files_in(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, absent)) {
    if (entry.is_regular_file(absent)) names.insert(entry.path().lexically_relative(folder).generic_string());
  }
  return names;
}

uint64_t bytes_in(const fs::path& folder) {
  uint64_t bytes = 0;
  for (const std::string& name : files_in(folder)) {
    if (!fs::is_symlink(folder / name)) bytes += fs::file_size(folder / name);
  }
  return bytes;
}

// Files are made under such a name and then renamed, so that no other process sees them half done.
fs::path temporary_beside(const fs::path& path) {
  return format("{}.{:08x}.tmp", path.string(), std::random_device()());
}

// Adds the shards that a checkpoint's index names. False if the files would not run.
bool completes(Variant& variant, const fs::path& snapshot, const std::set<std::string>& present) {
  if (!variant.is_safetensors()) return true;
  if (!present.contains("tokenizer.json")) return false;  // another program fetched only the weights
  if (!variant.has_shard_index()) return true;
  try {
    const std::set<std::string> shards = shard_names(snapshot / shard_index);
    variant.files.insert(variant.files.end(), shards.begin(), shards.end());
    return std::includes(present.begin(), present.end(), shards.begin(), shards.end());
  } catch (const Error&) {
    return false;  // a damaged index is as good as none: it is fetched again
  }
}

}  // namespace

RepositoryCache::RepositoryCache(std::string repository) : repository_(std::move(repository)) {
  std::string name = repository_;
  folder_ = cache_folder() / name.replace(name.find('/'), 1, "--").insert(0, folder_prefix);
}

fs::path RepositoryCache::lock_file(const std::string& hash) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (hash + ".lock");
}

void RepositoryCache::prepare() const {
  for (const fs::path& file : {blob("any"), lock_file("any"), snapshot("any")}) {
    std::error_code error;
    fs::create_directories(file.parent_path(), error);
    if (error) {
      fail("cannot create {}: {}. HF_HUB_CACHE chooses another folder.", file.parent_path().string(), error.message());
    }
  }
}

void RepositoryCache::link(const std::string& commit, const std::string& file, const std::string& hash) const {
  const fs::path path = snapshot(commit) / file;
  std::error_code error;
  if (fs::equivalent(path, blob(hash), error)) return;
  fs::create_directories(path.parent_path());
  const fs::path temporary = temporary_beside(path);
  fs::create_symlink(blob(hash).lexically_relative(path.parent_path()), temporary, error);
  if (error) fs::copy_file(blob(hash), temporary);  // a file system without links
  fs::rename(temporary, path);
}

void RepositoryCache::set_current(const std::string& commit) const {
  if (current_commit() == commit) return;
  const fs::path path = folder_ / "refs" / "main";
  fs::create_directories(path.parent_path());
  const fs::path temporary = temporary_beside(path);
  if (!(std::ofstream(temporary, std::ios::binary) << commit << std::flush)) {
    const std::string cause = std::strerror(errno);
    fs::remove(temporary);
    fail("cannot write {}: {}", path.string(), cause);
  }
  fs::rename(temporary, path);
}

std::optional<std::string> RepositoryCache::current_commit() const {
  std::string commit;
  std::ifstream(folder_ / "refs" / "main") >> commit;
  return is_hash(commit, 40) ? std::optional(commit) : std::nullopt;
}

std::vector<Variant> RepositoryCache::complete_variants(const std::string& commit) const {
  const std::set<std::string> present = files_in(snapshot(commit));
  std::vector<Variant> complete;
  for (Variant& variant : find_variants(present)) {
    if (completes(variant, snapshot(commit), present)) complete.push_back(std::move(variant));
  }
  return complete;
}

CachedModel RepositoryCache::describe(const Variant& variant, const std::string& commit) const {
  const bool needs_name = !variant.is_safetensors() || find_variants(files_in(snapshot(commit))).size() > 1;
  CachedModel model{{repository_, needs_name ? variant.name : ""}, variant.model_in(snapshot(commit)), commit};
  for (const std::string& file : variant.files) model.bytes += fs::file_size(snapshot(commit) / file);
  return model;
}

std::vector<CachedModel> RepositoryCache::models() const {
  std::vector<CachedModel> models;
  if (const auto commit = current_commit()) {
    for (const Variant& variant : complete_variants(*commit)) models.push_back(describe(variant, *commit));
  }
  return models;
}

std::optional<CachedModel> RepositoryCache::find(const std::string& variant) const {
  const auto commit = current_commit();
  if (!commit) return std::nullopt;
  const std::vector<Variant> variants = complete_variants(*commit);
  if (matching_variants(variants, variant).empty()) return std::nullopt;
  return describe(choose_variant(variants, {repository_, variant}), *commit);
}

uint64_t RepositoryCache::remove(const std::string& variant) const {
  if (!fs::exists(folder_)) bad_input("{}{} is not in the cache. `engine list` shows what is.", scheme, repository_);
  const uint64_t before = bytes_in(folder_);
  if (!variant.empty()) remove_variant({repository_, variant});
  const bool holds_nothing = files_in(folder_ / "snapshots").empty() && files_in(folder_ / "blobs").empty();
  if (variant.empty() || holds_nothing) fs::remove_all(folder_);
  return before - bytes_in(folder_);
}

void RepositoryCache::remove_variant(const Reference& reference) const {
  const auto commit = current_commit();
  const std::vector<Variant> variants = commit ? complete_variants(*commit) : std::vector<Variant>();
  if (matching_variants(variants, reference.variant).empty()) {
    bad_input("{} is not in the cache. `engine list` shows what is.", reference.text());
  }
  const std::vector<std::string> files = choose_variant(variants, reference).files;

  // Older commits lose the files too. A blob goes once no link is left to it.
  std::set<std::string> released;
  std::set<std::string> kept;
  const fs::path snapshots = folder_ / "snapshots";
  for (const std::string& name : files_in(snapshots)) {
    const fs::path path = snapshots / name;
    const bool goes = std::find(files.begin(), files.end(), name.substr(name.find('/') + 1)) != files.end();
    if (fs::is_symlink(path)) (goes ? released : kept).insert(fs::read_symlink(path).filename().string());
    if (goes) fs::remove(path);
  }
  for (const std::string& hash : released) {
    if (!kept.contains(hash)) fs::remove(blob(hash));
  }
}

std::vector<CachedModel> cached_models() {
  std::set<std::string> repositories;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(cache_folder(), absent)) {
    std::string name = entry.path().filename().string();
    const size_t dashes = name.find("--", folder_prefix.size());
    if (!name.starts_with(folder_prefix) || dashes == std::string::npos) continue;
    name.replace(dashes, 2, "/").erase(0, folder_prefix.size());
    if (is_repository_name(name)) repositories.insert(name);
  }
  std::vector<CachedModel> models;
  for (const std::string& repository : repositories) {
    for (CachedModel& model : RepositoryCache(repository).models()) models.push_back(std::move(model));
  }
  return models;
}

}  // namespace engine::hub
