#include "core/formats/json.hpp"

#include <simdjson.h>

#include <algorithm>
#include <charconv>

#include "core/base/error.hpp"
#include "core/formats/metadata_tree.hpp"
#include "core/formats/stored_file.hpp"

namespace engine {
namespace {

namespace ondemand = simdjson::ondemand;

template <typename Number>
bool parse_whole(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

/// Python writes NaN, Infinity and integers of any length, all of which simdjson refuses and model files hold.
MetadataNode convert_scalar(std::string_view token) {
  token = token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
  if (token == "null") return {};
  if (token == "true" || token == "false") return MetadataNode::of_boolean(token == "true");
  if (int64_t integer = 0; parse_whole(token, integer)) return MetadataNode::of_integer(integer);
  if (double real = 0; parse_whole(token, real)) return MetadataNode::of_real(real);
  throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
}

/// `pending` holds the children of the containers that are still open, the innermost last.
MetadataNode convert(ondemand::value value, MetadataTree& tree, std::vector<MetadataNode>& pending, int depth) {
  tree.admit(1, depth);
  const std::string_view token = value.raw_json_token();
  if (token.starts_with('"')) return tree.string(value.get_string());
  const bool is_array = token.starts_with('[');
  if (!is_array && !token.starts_with('{')) return convert_scalar(token);
  const size_t first = pending.size();
  if (is_array) {
    for (ondemand::value item : value.get_array()) pending.push_back(convert(item, tree, pending, depth + 1));
  } else {
    for (ondemand::field member : value.get_object()) {
      tree.admit(1, depth);
      pending.push_back(tree.string(member.unescaped_key()));
      pending.push_back(convert(member.value(), tree, pending, depth + 1));
    }
  }
  const MetadataNode node =
      tree.container(is_array ? Metadata::Kind::array : Metadata::Kind::object, std::span(pending).subspan(first));
  pending.resize(first);
  return node;
}

/// Within brackets, the document is a value like any other, which on-demand parsing otherwise treats apart.
std::string bracketed(std::string_view text) {
  std::string padded;
  padded.reserve(text.size() + 2 + simdjson::SIMDJSON_PADDING);
  padded.append("[").append(text).append("]").append(simdjson::SIMDJSON_PADDING, ' ');
  return padded;
}

Metadata parse_bracketed(const std::string& padded, const std::string& name) {
  const size_t size = padded.size() - simdjson::SIMDJSON_PADDING;
  const auto tree = std::make_shared<MetadataTree>(name);
  ondemand::parser parser;
  ondemand::document document;
  if (const auto error = parser.iterate(padded.data(), size, padded.size()).get(document)) {
    if (error == simdjson::MEMALLOC) throw std::bad_alloc();
    bad_input("{} is truncated or is not valid JSON: {}", name, simdjson::error_message(error));
  }
  try {
    std::vector<MetadataNode> pending;
    pending.reserve(std::min(size / 2, limit::values));  // growing would touch twice the memory
    size_t roots = 0;
    for (ondemand::value root : document.get_array()) {
      tree->set_root(convert(root, *tree, pending, 0));
      ++roots;
    }
    if (roots == 0) bad_input("{} is empty", name);
    const bool has_more = document.current_location().error() == simdjson::SUCCESS;
    if (roots > 1 || has_more) bad_input("{} is not valid JSON: there is text after its end", name);
  } catch (const simdjson::simdjson_error&) {
    const char* start = padded.data();
    const char* place = nullptr;
    if (document.current_location().get(place) != simdjson::SUCCESS) place = start + size;
    bad_input("{} is truncated or is not valid JSON, near line {}", name, std::count(start, place, '\n') + 1);
  }
  return Metadata(tree);
}

}  // namespace

Metadata parse_json(std::string_view text, const std::string& name) {
  if (text.size() > limit::large_json_bytes) {
    bad_input("{}: its JSON is larger than the limit of {}", name, format_bytes(limit::large_json_bytes));
  }
  return parse_bracketed(bracketed(text), name);
}

Metadata read_json(const std::filesystem::path& path, size_t max_bytes) {
  const std::string padded = bracketed(TextFile(path, max_bytes).text());  // the file is let go before the parser runs
  return parse_bracketed(padded, path.string());
}

Metadata read_optional_json(const std::filesystem::path& path, size_t max_bytes) {
  return os::is_present(path) ? read_json(path, max_bytes) : Metadata();
}

}  // namespace engine
