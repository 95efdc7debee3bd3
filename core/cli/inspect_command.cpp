#include <algorithm>
#include <map>

#include "core/base/format.hpp"
#include "core/base/utf8.hpp"
#include "core/cli/command.hpp"
#include "core/cli/json.hpp"
#include "core/cli/model_argument.hpp"
#include "core/cli/terminal.hpp"

namespace engine::cli {
namespace {

using Kind = Metadata::Kind;

constexpr size_t shown_items = 6;
constexpr size_t shown_bytes = 80;
constexpr size_t widest_column = 60;

uint64_t value_count(const StoredTensor& tensor) {
  uint64_t count = 1;
  for (const int64_t size : tensor.shape) count *= size;
  return count;
}

struct Totals {
  uint64_t tensors = 0;
  uint64_t values = 0;
  uint64_t bytes = 0;

  void add(const StoredTensor& tensor) {
    ++tensors;
    values += value_count(tensor);
    bytes += tensor.bytes.size();
  }

  std::string text() const { return format("{} tensors, {} parameters, {}", tensors, values, format_bytes(bytes)); }
};

Json to_json(const Metadata& value) {
  switch (value.kind()) {
    case Kind::absent:
      return {};
    case Kind::boolean:
      return value.boolean();
    case Kind::integer:
      return value.integer();
    case Kind::real: {
      // GGUF's numbers are mostly floats, and 1e-05 should not read as 9.999999747378752e-06.
      const auto narrow = static_cast<float>(value.real());
      return narrow == value.real() ? Json(narrow) : Json(value.real());
    }
    case Kind::string:
      return value.string();
    case Kind::array:
    case Kind::object:
      break;
  }
  const bool is_array = value.kind() == Kind::array;
  Json container = is_array ? Json::array() : Json::object();
  for (size_t index = 0; index < value.size(); ++index) {
    const Json item = to_json(value.at(index));
    is_array ? container.add(item) : container.set(value.key_at(index), item);
  }
  return container;
}

Json report(const ModelFiles& files) {
  Totals totals;
  Json tensors = Json::array();
  for (const StoredTensor& tensor : files.tensors()) {
    totals.add(tensor);
    tensors.add(Json::object()
                    .set("name", tensor.name)
                    .set("encoding", tensor.encoding)
                    .set("shape", tensor.shape)
                    .set("bytes", tensor.bytes.size()));
  }
  return Json::object()
      .set("path", files.path().string())
      .set("format", files.format() == ModelFormat::gguf ? "gguf" : "safetensors")
      .set("parameters", totals.values)
      .set("bytes", totals.bytes)
      .set("metadata", files.metadata() ? to_json(files.metadata()) : Json::object())
      .set("generation_config", to_json(files.generation_config()))
      .set("tensors", tensors);
}

/// A value on one line, saying how much of it is left out.
std::string summary(const Metadata& value) {
  if (value.kind() == Kind::string && value.string().size() > shown_bytes) {
    size_t end = shown_bytes;
    while (end > 0 && utf8::is_continuation(value.string()[end])) --end;
    return format("{}... ({} bytes)", Json(value.string().substr(0, end)).text(), value.string().size());
  }
  if (value.kind() != Kind::array) return to_json(value).text();
  std::vector<std::string> items;
  for (size_t index = 0; index < std::min(value.size(), shown_items); ++index) {
    items.push_back(summary(value.at(index)));
  }
  if (value.size() > shown_items) items.push_back(format("... {} in all", value.size()));
  return format("[{}]", join(items));
}

/// Lines of a name and a text, under a heading.
class Section {
 public:
  /// A name is escaped as JSON would, so that a newline in it cannot pass for another line.
  void add(std::string_view name, std::string text) {
    const std::string quoted = Json(name).text();
    rows_.emplace_back(quoted.substr(1, quoted.size() - 2), std::move(text));
    width_ = std::clamp(rows_.back().first.size(), width_, widest_column);
  }

  void add_members(const Metadata& object, const std::string& prefix = "") {
    for (size_t index = 0; object.kind() == Kind::object && index < object.size(); ++index) {
      const std::string name = prefix + std::string(object.key_at(index));
      const Metadata member = object.at(index);
      // A long name is not repeated for each member, or a small file could ask for any amount of memory.
      const bool unfolds = member.kind() == Kind::object && member.size() > 0 && name.size() <= widest_column;
      unfolds ? add_members(member, name + ".") : add(name, summary(member));
    }
  }

  void print_under(std::string_view heading) const {
    if (rows_.empty()) return;
    std::string lines;
    for (const auto& [name, text] : rows_) lines += format("  {:<{}}  {}\n", name, width_, text);
    print(format("\n{}\n{}", Palette(os::Stream::output).bold(heading), printable(lines)));
  }

 private:
  std::vector<std::pair<std::string, std::string>> rows_;
  size_t width_ = 0;
};

void print_listing(const ModelFiles& files) {
  Totals totals;
  std::map<std::string, Totals> by_encoding;
  Section tensors;
  for (const StoredTensor& tensor : files.tensors()) {
    totals.add(tensor);
    by_encoding[tensor.encoding].add(tensor);
    tensors.add(tensor.name, format("{:<8} {:>10}  {}", tensor.encoding, format_bytes(tensor.bytes.size()),
                                    Json(tensor.shape).text()));
  }
  Section metadata;
  metadata.add_members(files.metadata());
  Section generation;
  generation.add_members(files.generation_config());
  Section encodings;
  for (const auto& [encoding, share] : by_encoding) encodings.add(encoding, share.text());

  const char* kind = files.format() == ModelFormat::gguf ? "GGUF" : "safetensors";
  print(printable(format("{}: {}, {}\n", files.path().string(), kind, totals.text())));
  metadata.print_under("Metadata");
  generation.print_under("Generation defaults");
  encodings.print_under("Encodings");
  tensors.print_under("Tensors");
}

class InspectCommand : public Command {
 public:
  void describe(Flags& flags) override { flags.add("MODEL", model_, "The model to list").required(); }

  void run(const GlobalFlags& global) override {
    const ModelFiles files = open_model_files(model_, global);
    global.json ? print_json(report(files)) : print_listing(files);
  }

 private:
  std::string model_;
};

const Registration<InspectCommand> registration("inspect", "List a model's metadata and tensors");

}  // namespace
}  // namespace engine::cli
