#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/hub/reference.hpp"

namespace engine::hub {

inline constexpr const char* shard_index = "model.safetensors.index.json";

/// One runnable form of a repository's model: a GGUF file with all of its parts, or the safetensors checkpoint.
struct Variant {
  std::string name;                ///< what selects it: "Q4_K_M", or the file's stem if several share that quant
  std::string stem;                ///< a GGUF's path without part number and extension
  std::string quant;               ///< in upper case, or empty if the file's name has none
  std::vector<std::string> files;  ///< without the shards that a safetensors index names

  bool is_safetensors() const { return stem.empty(); }
  bool has_shard_index() const { return is_safetensors() && files.back() == shard_index; }

  /// What to open, in a folder that holds the files.
  std::filesystem::path model_in(const std::filesystem::path& folder) const;
};

/// The variants that are complete among these file names.
std::vector<Variant> find_variants(const std::set<std::string>& files);

/// Those that answer to a name, or for an empty name those of the most suitable quant.
std::vector<Variant> matching_variants(const std::vector<Variant>& variants, std::string_view wanted);

/// The one match. None or several is bad input that lists the choices.
Variant choose_variant(const std::vector<Variant>& variants, const Reference& reference);

/// The files that a safetensors index names.
std::set<std::string> shard_names(const std::filesystem::path& index);

}  // namespace engine::hub
