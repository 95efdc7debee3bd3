#include "core/hub/reference.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace engine::hub {
namespace {

constexpr size_t longest_name = 96;  // the hub's own limit
constexpr size_t longest_file_name = 1024;

bool is_name_part(std::string_view part) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  constexpr auto nowhere = std::string_view::npos;
  // The cache writes the slash as "--", so a name must not be able to form one.
  return !part.empty() && part.size() <= longest_name && part.find_first_not_of(allowed) == nowhere &&
         part.find("--") == nowhere && part.find("..") == nowhere && part.find_first_of(".-") != 0 &&
         part.find_last_of(".-") != part.size() - 1;
}

}  // namespace

Reference Reference::parse(std::string_view text) {
  const std::string_view rest = text.substr(text.starts_with(scheme) ? scheme.size() : 0);
  const size_t colon = rest.find(':');
  Reference reference{std::string(rest.substr(0, colon))};
  if (colon != std::string_view::npos) reference.variant = rest.substr(colon + 1);
  if (!is_repository_name(reference.repository) || rest.ends_with(':')) {
    bad_input("'{}' does not name a model on the hub. Write hf:owner/repo or hf:owner/repo:quant.", text);
  }
  return reference;
}

std::string Reference::text() const {
  return format("{}{}{}{}", scheme, repository, variant.empty() ? "" : ":", variant);
}

bool is_repository_name(std::string_view name) {
  const size_t slash = name.find('/');
  return slash != std::string_view::npos && is_name_part(name.substr(0, slash)) && is_name_part(name.substr(slash + 1));
}

bool is_safe_file_name(std::string_view name) {
  const auto forbidden = [](unsigned char byte) { return byte < 0x20 || byte == 0x7F || byte == '\\' || byte == ':'; };
  if (name.size() > longest_file_name || std::any_of(name.begin(), name.end(), forbidden)) return false;
  // Windows drops dots and spaces from the end of each part, so that ".. " is the parent there too.
  const std::string enclosed = format("/{}/", name);
  return enclosed.find("//") == std::string::npos && enclosed.find("./") == std::string::npos &&
         enclosed.find(" /") == std::string::npos;
}

bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace engine::hub
