#include "core/config/settings.hpp"

#define TOML_HEADER_ONLY 1
#define TOML_ENABLE_FORMATTERS 0
// Some of the parser's assertions do not hold on malformed files, and would become assumptions for the optimiser.
#define TOML_ASSERT(condition) static_cast<void>(0)
#undef NDEBUG
#include <toml++/toml.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <sstream>

#include "core/base/error.hpp"
#include "core/base/spelling.hpp"
#include "core/base/text_decoding.hpp"
#include "core/os/environment.hpp"

namespace engine::config {
namespace {

namespace fs = std::filesystem;

constexpr int64_t format_version = 1;
constexpr size_t largest_file = size_t{32} << 10;  // also bounds the depth of dotted keys, on which the parser recurses

/// One value of the file or of the environment, with what a message about it needs.
class Entry {
 public:
  Entry(std::string key, const toml::node& node, std::string source, fs::path file)
      : key_(std::move(key)), node_(node), source_(std::move(source)), file_(std::move(file)) {}

  const std::string& key() const { return key_; }
  const std::string& source() const { return source_; }
  Origin origin() const { return {shown(node_), source_}; }

  [[noreturn]] void refuse(std::string_view expected) const {
    const char* quote = node_.is_string() ? "\"" : "";
    const std::string found = node_.is_array() ? "a list" : quote + shown(node_) + quote;
    bad_input("{}: {} must be {}, not {}", source_, key_, expected, found);
  }

  std::string text() const {
    if (!node_.is_string() || shown(node_).empty()) refuse("a text in quotes");
    return scalar();
  }

  std::string scalar() const {
    if (!node_.is_string() && !node_.is_number() && !node_.is_boolean()) refuse("a text, a number, true or false");
    if (shown(node_).find('\0') != std::string::npos) bad_input("{}: {} holds a zero character", source_, key_);
    return shown(node_);
  }

  double number(double minimum, double maximum) const {
    const std::optional<double> value = node_.is_number() ? node_.value<double>() : std::nullopt;
    if (!value || !(*value >= minimum && *value <= maximum)) refuse(format("a number from {} to {}", minimum, maximum));
    return *value;
  }

  uint32_t whole_number(uint32_t minimum, uint32_t maximum) const {
    const std::optional<int64_t> value = node_.value_exact<int64_t>();
    if (!value || *value < minimum || *value > maximum) {
      refuse(format("a whole number from {} to {}", minimum, maximum));
    }
    return static_cast<uint32_t>(*value);
  }

  std::vector<std::string> texts() const {
    if (!node_.is_array()) refuse("a list, such as [\"a\", \"b\"]");
    std::vector<std::string> values;
    for (const toml::node& element : *node_.as_array()) {
      values.push_back(Entry("each of " + key_, element, source_, file_).text());
    }
    return values;
  }

  /// A relative path starts at the file's folder, so that it means the same wherever the engine is run.
  fs::path resolve(const std::string& path) const {
    if (path.starts_with("~/")) return os::home_folder() / path.substr(2);
    return fs::absolute(file_).parent_path() / path;
  }

  /// A table's entries, each with its own name.
  std::vector<std::pair<std::string, Entry>> members() const {
    if (!node_.is_table()) refuse(format("a table, headed [{}]", key_));
    std::vector<std::pair<std::string, Entry>> entries;
    for (const auto& [key, node] : *node_.as_table()) {
      const std::string name(key.str());
      entries.emplace_back(name, Entry(key_.empty() ? name : key_ + '.' + name, node,
                                       format("{}:{}", file_.string(), key.source().begin.line), file_));
    }
    return entries;
  }

 private:
  static std::string shown(const toml::node& node) {
    if (node.is_string()) return node.as_string()->get();
    if (node.is_integer()) return std::to_string(node.as_integer()->get());
    if (node.is_floating_point()) return format("{}", node.as_floating_point()->get());
    if (node.is_boolean()) return node.as_boolean()->get() ? "true" : "false";
    if (!node.is_array()) return node.is_table() ? "a table" : "a date or time";
    std::vector<std::string> elements;
    for (const toml::node& element : *node.as_array()) elements.push_back(shown(element));
    return join(elements);
  }

  std::string key_;
  const toml::node& node_;
  std::string source_;
  fs::path file_;
};

log::Level log_level(const Entry& entry) {
  static const std::vector<std::string> names{"debug", "info", "warning", "error", "off"};
  const auto found = std::find(names.begin(), names.end(), entry.text());
  if (found == names.end()) entry.refuse("one of " + join(names));
  return static_cast<log::Level>(found - names.begin());
}

void set_plugin_folders(Settings& settings, const Entry& entry) {
  for (const std::string& folder : entry.texts()) settings.plugin_folders.push_back(entry.resolve(folder));
}

/// How a variable's text becomes a value.
enum class Shape { text, number, list };

struct Key {
  const char* name;
  void (*set)(Settings& to, const Entry& from);
  const char* default_value = nullptr;  // for people to read
  const char* variable = nullptr;
  Shape shape = Shape::text;
};

constexpr Key keys[] = {
    {"log_level", [](Settings& to, const Entry& from) { to.log_level = log_level(from); }, "info", "ENGINE_LOG_LEVEL"},
    {"backend", [](Settings& to, const Entry& from) { to.backend = from.text(); }, "", "ENGINE_BACKEND"},
    {"backend_order", [](Settings& to, const Entry& from) { to.backend_order = from.texts(); }, "",
     "ENGINE_BACKEND_ORDER", Shape::list},
    {"disabled_plugins", [](Settings& to, const Entry& from) { to.disabled_plugins = from.texts(); }, "",
     "ENGINE_DISABLED_PLUGINS", Shape::list},
    {"plugin_folders", set_plugin_folders, ""},
    {"probe_timeout", [](Settings& to, const Entry& from) { to.probe_timeout = from.number(0.1, 3600); }, "10",
     "ENGINE_PROBE_TIMEOUT", Shape::number},
    {"threads", [](Settings& to, const Entry& from) { to.threads = from.whole_number(1, 4096); }, "", "ENGINE_THREADS",
     Shape::number},
    {"sampling.temperature", [](Settings& to, const Entry& from) { to.sampling.temperature = from.number(0, 100); }},
    {"sampling.top_k", [](Settings& to, const Entry& from) { to.sampling.top_k = from.whole_number(0, INT32_MAX); }},
    {"sampling.top_p", [](Settings& to, const Entry& from) { to.sampling.top_p = from.number(0, 1); }},
    {"sampling.min_p", [](Settings& to, const Entry& from) { to.sampling.min_p = from.number(0, 1); }},
    {"sampling.repetition_penalty",
     [](Settings& to, const Entry& from) { to.sampling.repetition_penalty = from.number(0.01, 100); }},
    {"sampling.presence_penalty",
     [](Settings& to, const Entry& from) { to.sampling.presence_penalty = from.number(-100, 100); }},
    {"sampling.frequency_penalty",
     [](Settings& to, const Entry& from) { to.sampling.frequency_penalty = from.number(-100, 100); }},
};

void set(Settings& settings, const Entry& entry) {
  std::vector<std::string> names{"format", "options", "aliases", "sampling"};
  for (const Key& key : keys) {
    names.emplace_back(key.name);
    if (entry.key() != key.name) continue;
    key.set(settings, entry);
    settings.origins[key.name] = entry.origin();
    return;
  }
  // A line that is added to the end of a file lands in its last table.
  const std::string last_word = entry.key().substr(entry.key().rfind('.') + 1);
  if (last_word != entry.key() && std::find(names.begin(), names.end(), last_word) != names.end()) {
    bad_input("{}: {} belongs above the file's first [table]", entry.source(), last_word);
  }
  bad_input("{}: there is no setting '{}'. The nearest is '{}'.", entry.source(), entry.key(),
            nearest_name(entry.key(), names));
}

void set_options(Settings& settings, const Entry& table) {
  for (const auto& [plugin, options] : table.members()) {
    for (const auto& [name, entry] : options.members()) {
      settings.plugin_options[plugin][name] = entry.scalar();
      settings.origins[entry.key()] = entry.origin();
    }
  }
}

void set_aliases(Settings& settings, const Entry& table) {
  for (const auto& [name, entry] : table.members()) {
    const std::string model = entry.text();
    settings.aliases[name] = model == "demo" || model.starts_with("hf:") ? model : entry.resolve(model).string();
    settings.origins[entry.key()] = {settings.aliases[name], entry.source()};
  }
}

std::string read_file(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) bad_input("the configuration {} is a folder, not a file", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) bad_input("cannot read the configuration {}: {}", path.string(), std::generic_category().message(errno));
  std::string text(largest_file + 1, '\0');
  text.resize(file.read(text.data(), static_cast<std::streamsize>(text.size())).gcount());
  if (text.size() > largest_file) {
    bad_input("the configuration {} is larger than {}", path.string(), format_bytes(largest_file));
  }
  return decode_text(std::move(text), "the configuration " + path.string());
}

toml::table parse_file(const fs::path& path) {
  try {
    return toml::parse(read_file(path));
  } catch (const toml::parse_error& error) {
    bad_input("{}:{}: this is not valid TOML: {}", path.string(), error.source().begin.line, error.description());
  }
}

void apply_file(Settings& settings) {
  const toml::table document = parse_file(settings.file);
  const auto members = Entry("", document, settings.file.string(), settings.file).members();
  for (const auto& [name, entry] : members) {  // first, since a later format may have other keys
    if (name != "format" || entry.whole_number(1, INT32_MAX) == format_version) continue;
    bad_input("{}: this file is in format {}, and this engine reads format {}. Update the engine.", entry.source(),
              entry.scalar(), format_version);
  }
  for (const auto& [name, entry] : members) {
    if (name == "options") {
      set_options(settings, entry);
    } else if (name == "aliases") {
      set_aliases(settings, entry);
    } else if (name == "sampling") {
      for (const auto& member : entry.members()) set(settings, member.second);
    } else if (name != "format") {
      set(settings, entry);
    }
  }
}

toml::array split_list(std::string text) {
  std::replace(text.begin(), text.end(), ',', ' ');
  std::istringstream words(text);
  toml::array list;
  for (std::string word; words >> word;) list.push_back(word);
  return list;
}

template <typename Number>
bool parse_whole_text(const std::string& text, Number& number) {
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  return parsed.ec == std::errc() && parsed.ptr == text.data() + text.size();
}

void apply_variable(Settings& settings, const Key& key, const std::string& text) {
  const auto apply = [&](const toml::node& node) { set(settings, Entry(key.name, node, key.variable, {})); };
  int64_t whole = 0;
  double real = 0;
  if (key.shape == Shape::list) {
    apply(split_list(text));
  } else if (key.shape == Shape::number && parse_whole_text(text, whole)) {
    apply(toml::value(whole));
  } else if (key.shape == Shape::number && parse_whole_text(text, real)) {
    apply(toml::value(real));
  } else {
    apply(toml::value(text));
  }
}

}  // namespace

Settings load_settings(const std::optional<std::string>& named_file) {
  Settings settings;
  for (const Key& key : keys) {
    if (key.default_value != nullptr) settings.origins[key.name] = {key.default_value, "default"};
  }

  const std::optional<std::string> named = named_file ? named_file : os::variable("ENGINE_CONFIG");
  settings.file = named ? fs::path(*named) : os::config_home() / "engine" / "config.toml";
  std::error_code ignored;  // a service's user may have no home that it can enter
  settings.file_exists = named || fs::exists(fs::symlink_status(settings.file, ignored));
  if (settings.file_exists) apply_file(settings);

  for (const Key& key : keys) {
    const std::optional<std::string> text = key.variable != nullptr ? os::variable(key.variable) : std::nullopt;
    if (text) apply_variable(settings, key, *text);
  }
  return settings;
}

}  // namespace engine::config
