#include "core/hub/download.hpp"

#include <cerrno>
#include <cstring>
#include <fstream>

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/hub/checksum.hpp"
#include "core/hub/remote.hpp"
#include "core/os/file_lock.hpp"

namespace engine::hub {
namespace {

namespace fs = std::filesystem;

uint64_t size_or_zero(const fs::path& path) {
  std::error_code absent;
  const uint64_t size = fs::file_size(path, absent);
  return absent ? 0 : size;
}

/// A file on its way into the cache, hashed as it grows so that it need not be read again.
class PartialFile {
 public:
  PartialFile(fs::path path, const RemoteFile& file) : path_(std::move(path)), file_(file) {}

  /// Takes up what the file holds already.
  void read_existing(const Progress& progress) {
    std::ifstream input(path_, std::ios::binary);
    std::string buffer(size_t{1} << 20, '\0');
    while (input.read(buffer.data(), buffer.size()).gcount() > 0) {
      count(std::string_view(buffer).substr(0, input.gcount()));
      progress(size_, file_.size);
    }
  }

  void write(uint64_t position, std::string_view bytes) {
    if (position == 0 && size_ > 0) discard();  // the server does not resume
    if (position != size_ || bytes.size() > file_.size - size_) {
      discard();
      fail("the hub sent other bytes of {} than the {} that it lists", file_.name, file_.size);
    }
    if (!output_.is_open()) output_.open(path_, std::ios::binary | std::ios::app);
    if (!output_.write(bytes.data(), bytes.size()).flush()) {
      fail("cannot write {}: {}. Make room, or set HF_HUB_CACHE to another folder; the download will resume.",
           path_.string(), std::strerror(errno));
    }
    count(bytes);
  }

  void discard() {
    if (output_.is_open()) output_.close();
    fs::remove(path_);
    checksum_ = Checksum(file_.is_lfs, file_.size);
    size_ = 0;
  }

  uint64_t size() const { return size_; }
  bool finish() { return size_ == file_.size && checksum_.finish() == file_.hash; }

 private:
  void count(std::string_view bytes) {
    checksum_.add(bytes);
    size_ += bytes.size();
  }

  fs::path path_;
  const RemoteFile& file_;
  Checksum checksum_{file_.is_lfs, file_.size};
  uint64_t size_ = 0;
  std::ofstream output_;
};

class Downloader {
 public:
  Downloader(RemoteRepository& remote, const RepositoryCache& cache, const StartProgress& start_progress)
      : remote_(remote), cache_(cache), start_progress_(start_progress) {}

  void ensure_blob(const RemoteFile& file) {
    const os::FileLock lock(cache_.lock_file(file.hash),
                            [&] { log::info("waiting for another process that is fetching {}", file.name); });
    const fs::path blob = cache_.blob(file.hash);
    if (fs::exists(blob)) {
      if (is_intact(blob, file)) return;
      log::warning("the cached {} is corrupt; fetching it again", file.name);
      fs::remove(blob);
    }
    const fs::path partial = blob.string() + ".incomplete";
    if (!fetch(partial, file)) {
      log::warning("{} does not match its checksum; fetching it again", file.name);
      if (!fetch(partial, file)) fail("{} does not match its checksum after two downloads", file.name);
    }
    fs::rename(partial, blob);
  }

 private:
  bool is_intact(const fs::path& blob, const RemoteFile& file) const {
    PartialFile whole(blob, file);
    whole.read_existing(start_progress_("checking " + file.name));
    return whole.finish();
  }

  /// False, and nothing is kept, if the result has the wrong checksum.
  bool fetch(const fs::path& path, const RemoteFile& file) {
    if (file.size == 0 || size_or_zero(path) > file.size) std::ofstream(path, std::ios::trunc).close();
    PartialFile partial(path, file);
    partial.read_existing(start_progress_("resuming " + file.name));
    const Progress progress = start_progress_(file.name);

    // A broken connection is tried again for as long as each try gets further than the last.
    while (partial.size() < file.size) {
      const uint64_t before = partial.size();
      const HttpResponse response = remote_.fetch(file, before, [&](uint64_t position, std::string_view bytes) {
        partial.write(position, bytes);
        progress(partial.size(), file.size);
      });
      if (response.succeeded() || response.status == range_not_satisfiable) break;
      if (partial.size() > before) continue;
      if (before == 0 || response.failure.empty()) remote_.refuse(response);
      fail("the download of {} broke off at {} of {}: {}. Run the command again to resume it.", file.name,
           format_bytes(partial.size()), format_bytes(file.size), response.failure);
    }
    if (partial.finish()) return true;
    partial.discard();
    return false;
  }

  static constexpr long range_not_satisfiable = 416;

  RemoteRepository& remote_;
  const RepositoryCache& cache_;
  const StartProgress& start_progress_;
};

void announce(const Reference& reference, const std::vector<RemoteFile>& files, const RepositoryCache& cache) {
  uint64_t missing = 0;
  for (const RemoteFile& file : files) {
    if (!fs::exists(cache.blob(file.hash))) missing += file.size;
  }
  if (missing > 0) log::info("downloading {} ({})", reference.text(), format_bytes(missing));
}

}  // namespace

CachedModel download_model(const Reference& reference, const StartProgress& start_progress) {
  RemoteRepository remote(reference.repository);
  std::set<std::string> names;
  for (const auto& [name, file] : remote.files()) names.insert(name);
  Variant variant = choose_variant(find_variants(names), reference);
  if (variant.is_safetensors() && !names.contains("tokenizer.json")) {
    bad_input("{} has no tokenizer.json, so it could not run; look for a GGUF of this model", reference.repository);
  }

  const RepositoryCache cache(reference.repository);
  Downloader downloader(remote, cache, start_progress);
  cache.prepare();
  if (variant.has_shard_index()) {
    const RemoteFile& index = remote.file(shard_index);
    downloader.ensure_blob(index);
    for (const std::string& shard : shard_names(cache.blob(index.hash))) variant.files.push_back(shard);
  }
  std::vector<RemoteFile> files;
  files.reserve(variant.files.size());
  for (const std::string& name : variant.files) files.push_back(remote.file(name));
  announce({reference.repository, variant.is_safetensors() ? "" : variant.name}, files, cache);
  for (const RemoteFile& file : files) downloader.ensure_blob(file);

  // Not only this variant's files: others that an earlier commit brought stay usable if they have not changed.
  for (const auto& [name, file] : remote.files()) {
    if (!file.hash.empty() && fs::exists(cache.blob(file.hash))) cache.link(remote.commit(), name, file.hash);
  }
  cache.set_current(remote.commit());
  return cache.describe(variant, remote.commit());
}

}  // namespace engine::hub
