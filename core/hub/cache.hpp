#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/hub/variants.hpp"

namespace engine::hub {

struct CachedModel {
  Reference reference;
  std::filesystem::path path;  ///< a GGUF file or a folder
  std::string commit;
  uint64_t bytes = 0;
};

/// One repository's folder in the cache that huggingface_hub uses too:
///
///     models--OWNER--REPO/blobs/HASH                contents, named by their checksum
///                         snapshots/COMMIT/FILE     links to the blobs
///                         refs/main                 the commit in use
class RepositoryCache {
 public:
  explicit RepositoryCache(std::string repository);

  std::filesystem::path blob(const std::string& hash) const { return folder_ / "blobs" / hash; }
  std::filesystem::path lock_file(const std::string& hash) const;
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  /// Makes the folders that blobs and locks go into.
  void prepare() const;
  void link(const std::string& commit, const std::string& file, const std::string& hash) const;
  void set_current(const std::string& commit) const;

  /// The complete variants of the current commit.
  std::vector<CachedModel> models() const;
  /// Nothing if no such variant is complete. An empty name takes the most suitable one that is here.
  std::optional<CachedModel> find(const std::string& variant) const;
  CachedModel describe(const Variant& variant, const std::string& commit) const;

  /// Removes one variant, or with an empty name all of the repository. Returns the bytes freed.
  uint64_t remove(const std::string& variant) const;

 private:
  std::optional<std::string> current_commit() const;
  std::vector<Variant> complete_variants(const std::string& commit) const;
  void remove_variant(const Reference& reference) const;

  std::string repository_;
  std::filesystem::path folder_;
};

/// Every model in the cache that could be run, by name.
std::vector<CachedModel> cached_models();

}  // namespace engine::hub
