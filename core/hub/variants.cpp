#include "core/hub/variants.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <iterator>
#include <map>
#include <optional>

#include "core/base/ascii.hpp"
#include "core/base/error.hpp"
#include "core/formats/json.hpp"

namespace engine::hub {
namespace {

using ascii::is_digit;
using ascii::upper_case;

constexpr std::string_view extension = ".gguf";

// About four and a half bits a weight is the usual balance of speed and quality; from there, the next larger.
constexpr std::array default_order{"Q4_K_M", "Q4_K_S", "Q4_0",        "Q4_1", "Q5_K_M", "Q5_K_S", "Q5_0", "Q5_1",
                                   "Q6_K",   "Q8_0",   "SAFETENSORS", "BF16", "F16",    "FP16",   "F32"};

// What a checkpoint needs beside its weights, where the repository has it.
constexpr std::array companion_files{"config.json",
                                     "generation_config.json",
                                     "tokenizer.json",
                                     "tokenizer_config.json",
                                     "special_tokens_map.json",
                                     "chat_template.jinja",
                                     "chat_template.json",
                                     "modules.json"};

bool is_separator(char letter) { return std::string_view("-._/ ").find(letter) != std::string_view::npos; }

bool starts_with_quant(std::string_view word) {
  constexpr std::array kinds{"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP", "NVFP"};
  return std::any_of(kinds.begin(), kinds.end(), [&](std::string_view kind) {
    return word.starts_with(kind) && word.size() > kind.size() && is_digit(static_cast<uint8_t>(word[kind.size()]));
  });
}

// The last such word: "Qwen3-8B-UD-Q4_K_XL" gives "UD-Q4_K_XL".
std::string quant_of(std::string_view stem) {
  const std::string name = upper_case(stem);
  for (size_t start = name.size(); start-- > 0;) {
    if ((start > 0 && !is_separator(name[start - 1])) || !starts_with_quant(name.substr(start))) continue;
    const std::string word = name.substr(start, name.find_first_of("-./ ", start) - start);
    return name.substr(0, start).ends_with("-UD-") ? "UD-" + word : word;
  }
  return "";
}

// Vision projectors and importance matrices are GGUF files too.
bool is_model_file(std::string_view file) {
  const std::string name = upper_case(file.substr(file.rfind('/') + 1));
  return file.ends_with(extension) && name.size() > extension.size() && name.find("MMPROJ") == std::string::npos &&
         !name.starts_with("IMATRIX") && !name.ends_with("IMATRIX.GGUF");
}

// From a whole file or the first part of a split one, NAME-00001-of-0000N.gguf.
std::optional<Variant> gguf_variant(const std::string& file, const std::set<std::string>& files) {
  constexpr std::string_view pattern = "-00001-of-00001";
  const std::string stem = file.substr(0, file.size() - extension.size());
  const std::string tail = stem.size() > pattern.size() ? stem.substr(stem.size() - pattern.size()) : "";
  const auto alike = [](uint8_t a, uint8_t b) { return is_digit(a) ? is_digit(b) : a == b; };
  if (!std::equal(pattern.begin(), pattern.end(), tail.begin(), tail.end(), alike)) {
    return Variant{.stem = stem, .files = {file}};
  }
  if (!tail.starts_with("-00001-")) return std::nullopt;

  Variant variant{.stem = stem.substr(0, stem.size() - pattern.size())};
  int count = 0;
  std::from_chars(tail.data() + tail.rfind('-') + 1, tail.data() + tail.size(), count);
  for (int part = 1; part <= count; ++part) {
    variant.files.push_back(format("{}-{:05}-of-{:05}{}", variant.stem, part, count, extension));
    if (!files.contains(variant.files.back())) return std::nullopt;
  }
  if (count == 0 || files.contains(variant.stem + std::string(extension))) return std::nullopt;  // also there whole
  return variant;
}

std::optional<Variant> checkpoint_variant(const std::set<std::string>& files) {
  const char* weights = files.contains("model.safetensors") ? "model.safetensors" : shard_index;
  if (!files.contains(weights) || !files.contains("config.json")) return std::nullopt;
  Variant variant{.name = "safetensors", .quant = "SAFETENSORS"};
  for (const char* name : companion_files) {
    if (files.contains(name)) variant.files.emplace_back(name);
  }
  for (const std::string& file : files) {
    if (file.starts_with("additional_chat_templates/") && file.ends_with(".jinja")) variant.files.push_back(file);
    if (file.ends_with("_Pooling/config.json")) variant.files.push_back(file);
  }
  variant.files.emplace_back(weights);
  return variant;
}

template <typename Predicate>
std::vector<Variant> those_that(const std::vector<Variant>& variants, Predicate predicate) {
  std::vector<Variant> found;
  std::copy_if(variants.begin(), variants.end(), std::back_inserter(found), predicate);
  return found;
}

std::string names_of(const std::vector<Variant>& variants) {
  std::vector<std::string> names;
  names.reserve(variants.size());
  for (const Variant& variant : variants) names.push_back(variant.name);
  return join(names);
}

}  // namespace

std::filesystem::path Variant::model_in(const std::filesystem::path& folder) const {
  return is_safetensors() ? folder : folder / files.front();
}

std::vector<Variant> find_variants(const std::set<std::string>& files) {
  std::vector<Variant> variants;
  std::map<std::string, int> uses;
  for (const std::string& file : files) {
    std::optional<Variant> variant = is_model_file(file) ? gguf_variant(file, files) : std::nullopt;
    if (!variant) continue;
    variant->quant = quant_of(variant->stem);
    ++uses[variant->quant];
    variants.push_back(std::move(*variant));
  }
  for (Variant& variant : variants) {
    variant.name = !variant.quant.empty() && uses[variant.quant] == 1 ? variant.quant : variant.stem;
  }
  if (std::optional<Variant> checkpoint = checkpoint_variant(files)) variants.push_back(std::move(*checkpoint));
  return variants;
}

std::vector<Variant> matching_variants(const std::vector<Variant>& variants, std::string_view wanted) {
  if (wanted.empty()) {
    for (const char* quant : default_order) {
      if (auto found = matching_variants(variants, quant); !found.empty()) return found;
    }
    return variants;
  }
  const std::string name = upper_case(wanted);
  auto exact = those_that(variants, [&](const Variant& variant) {
    return variant.quant == name || upper_case(variant.stem) == name ||
           (!variant.is_safetensors() && upper_case(variant.files.front()) == name);
  });
  if (!exact.empty()) return exact;
  return those_that(variants, [&](const Variant& variant) { return variant.quant == "UD-" + name; });
}

Variant choose_variant(const std::vector<Variant>& variants, const Reference& reference) {
  if (variants.empty()) {
    bad_input("{} holds neither a GGUF model nor config.json with safetensors weights", reference.repository);
  }
  std::vector<Variant> found = matching_variants(variants, reference.variant);
  if (found.empty()) {
    bad_input("{} has no {}. It has {}.", reference.repository, reference.variant, names_of(variants));
  }
  if (found.size() > 1) {
    bad_input("{} could mean several files. Write {}{}:NAME with one of {}.", reference.text(), scheme,
              reference.repository, names_of(found));
  }
  return std::move(found.front());
}

std::set<std::string> shard_names(const std::filesystem::path& index) {
  const Metadata weight_map = read_json(index, limit::large_json_bytes)["weight_map"];
  if (weight_map.size() == 0) weight_map.refuse("is missing or empty");
  std::set<std::string> names;
  for (size_t tensor = 0; tensor < weight_map.size(); ++tensor) names.emplace(weight_map.at(tensor).string());
  return names;
}

}  // namespace engine::hub
