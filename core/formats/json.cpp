#include "core/formats/json.hpp"

#include <simdjson.h>

#include <algorithm>
#include <charconv>

#include "core/base/error.hpp"
#include "core/formats/metadata_tree.hpp"
#include "core/os/mapped_file.hpp"

namespace engine {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr size_t max_json_bytes = size_t{256} << 20;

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

MetadataNode convert(ondemand::value value, MetadataTree& tree, int depth) {
  tree.admit(1, depth);
  const std::string_view token = value.raw_json_token();
  if (token.starts_with('"')) return MetadataNode::of_string(value.get_string());
  std::vector<MetadataNode> children;
  if (token.starts_with('[')) {
    children.reserve(2);  // nearly all arrays are the pairs of a merge list
    for (ondemand::value item : value.get_array()) children.push_back(convert(item, tree, depth + 1));
    return tree.container(Metadata::Kind::array, std::move(children));
  }
  if (!token.starts_with('{')) return convert_scalar(token);
  for (ondemand::field member : value.get_object()) {
    children.push_back(MetadataNode::of_string(member.unescaped_key()));
    children.push_back(convert(member.value(), tree, depth + 1));
  }
  return tree.container(Metadata::Kind::object, std::move(children));
}

}  // namespace

Metadata parse_json(std::string_view text, const std::string& name) {
  if (text.size() > max_json_bytes) {
    bad_input("{}: {} of JSON is over the limit of {}", name, format_bytes(text.size()), format_bytes(max_json_bytes));
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) bad_input("{} is UTF-16; save it as UTF-8", name);
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);

  // Within brackets, the document is a value like any other, which on-demand parsing otherwise treats apart.
  std::string padded;
  padded.reserve(text.size() + 2 + simdjson::SIMDJSON_PADDING);
  padded.append("[").append(text).append("]").append(simdjson::SIMDJSON_PADDING, ' ');

  const auto parser = std::make_shared<ondemand::parser>();  // it holds the unescaped strings
  const auto tree = std::make_shared<MetadataTree>(name, parser);
  ondemand::document document;
  if (const auto error = parser->iterate(padded.data(), text.size() + 2, padded.size()).get(document)) {
    bad_input("{} is truncated or is not valid JSON: {}", name, simdjson::error_message(error));
  }
  try {
    size_t roots = 0;
    for (ondemand::value root : document.get_array()) {
      tree->set_root(convert(root, *tree, 0));
      ++roots;
    }
    if (roots == 0) bad_input("{} is empty", name);
    const bool has_more = document.current_location().error() == simdjson::SUCCESS;
    if (roots > 1 || has_more) bad_input("{} is not valid JSON: there is text after its end", name);
  } catch (const simdjson::simdjson_error&) {
    const char* start = padded.data();
    const char* place = nullptr;
    if (document.current_location().get(place) != simdjson::SUCCESS) place = start + text.size();
    bad_input("{} is truncated or is not valid JSON, near line {}", name, std::count(start, place, '\n') + 1);
  }
  return Metadata(tree);
}

Metadata read_json(const std::filesystem::path& path) { return parse_json(os::MappedFile(path).text(), path.string()); }

Metadata read_optional_json(const std::filesystem::path& path) {
  return os::is_present(path) ? read_json(path) : Metadata();
}

}  // namespace engine
