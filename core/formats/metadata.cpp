#include "core/formats/metadata.hpp"

#include <array>

#include "core/base/abridged.hpp"
#include "core/base/error.hpp"
#include "core/formats/limits.hpp"
#include "core/formats/metadata_tree.hpp"

namespace engine {
namespace {

using Kind = Metadata::Kind;

const char* describe(Kind kind) {
  constexpr std::array names{"null", "a boolean", "an integer", "a real number", "a string", "an array", "an object"};
  return names.at(static_cast<size_t>(kind));
}

/// Prepends to `path` the way from `from` down to `target`, if there is one.
bool find_path(const MetadataNode& from, const MetadataNode* target, std::string& path) {
  if (&from == target) return true;
  const auto children = from.children();
  for (size_t index = 0; index < children.size(); ++index) {
    if (!find_path(children[index], target, path)) continue;
    path.insert(0, from.kind == Kind::array ? format("[{}]", index) : format(".{}", children[index - 1].string()));
    return true;
  }
  return false;
}

}  // namespace

void MetadataTree::admit(uint64_t count, int depth) {
  if (depth > limit::depth) bad_input("{}: values are nested deeper than the limit of {}", file_, limit::depth);
  if (count > limit::values - values_) bad_input("{} holds more than the limit of {} values", file_, limit::values);
  values_ += count;
}

MetadataNode MetadataTree::container(Kind kind, std::span<const MetadataNode> children) {
  auto* kept = static_cast<MetadataNode*>(memory_.allocate(children.size_bytes(), alignof(MetadataNode)));
  std::uninitialized_copy(children.begin(), children.end(), kept);
  return {.kind = kind, .size = static_cast<uint32_t>(children.size()), .first_child = kept};
}

MetadataNode MetadataTree::string(std::string_view text) {
  auto* kept = static_cast<char*>(memory_.allocate(text.size(), 1));
  return MetadataNode::of_string({kept, text.copy(kept, text.size())});
}

void limit::require_at_most(const Metadata& container, size_t most, std::string_view things) {
  if (container.size() > most) container.refuse(format("has more than the limit of {} {}", most, things));
}

Metadata::Metadata(std::shared_ptr<const MetadataTree> tree) : tree_(std::move(tree)), node_(&tree_->root()) {}

Kind Metadata::kind() const { return node_ == nullptr || !missing_.empty() ? Kind::absent : node_->kind; }

Metadata Metadata::child(const MetadataNode* node) const {
  Metadata result = *this;
  result.node_ = node;
  return result;
}

const MetadataNode& Metadata::expect(Kind wanted) const {
  if (!*this) refuse("is missing");
  if (kind() != wanted) refuse(format("must be {}, but is {}", describe(wanted), describe(kind())));
  return *node_;
}

Metadata Metadata::operator[](std::string_view key) const {
  // From the back, because the last of two equal keys counts in the Python that wrote and tested the file.
  const auto members = *this ? expect(Kind::object).children() : std::span<const MetadataNode>();
  for (size_t end = members.size(); end > 0; end -= 2) {
    if (members[end - 2].string() == key) return child(&members[end - 1]);
  }
  Metadata absent = *this;
  absent.missing_.append(".").append(key);
  return absent;
}

size_t Metadata::size() const {
  if (!*this) return 0;
  return kind() == Kind::object ? node_->size / 2 : expect(Kind::array).size;
}

Metadata Metadata::at(size_t index) const {
  if (index >= size()) refuse(*this ? format("has {} items, but needs {}", size(), index + 1) : "is missing");
  return child(&node_->children()[kind() == Kind::object ? 2 * index + 1 : index]);
}

std::string_view Metadata::key_at(size_t index) const {
  const auto members = expect(Kind::object).children();
  if (index >= size()) refuse(format("has {} members, but needs {}", size(), index + 1));
  return members[2 * index].string();
}

std::vector<Metadata> Metadata::items() const {
  std::vector<Metadata> items;
  items.reserve(size());
  for (size_t index = 0; index < size(); ++index) items.push_back(at(index));
  return items;
}

bool Metadata::boolean() const { return expect(Kind::boolean).integer != 0; }

int64_t Metadata::integer() const { return expect(Kind::integer).integer; }

int64_t Metadata::integer_in(int64_t lowest, int64_t highest) const {
  const int64_t value = integer();
  if (value < lowest || value > highest) refuse(format("is {}, but must be from {} to {}", value, lowest, highest));
  return value;
}

double Metadata::real() const {
  return kind() == Kind::integer ? static_cast<double>(node_->integer) : expect(Kind::real).real;
}

std::string_view Metadata::string() const { return expect(Kind::string).string(); }

std::vector<int64_t> Metadata::integers() const {
  std::vector<int64_t> values;
  values.reserve(expect(Kind::array).size);
  for (const auto& item : node_->children()) {
    values.push_back(item.kind == Kind::integer ? item.integer : child(&item).integer());
  }
  return values;
}

std::vector<double> Metadata::reals() const {
  std::vector<double> values;
  values.reserve(expect(Kind::array).size);
  for (const auto& item : node_->children()) {
    values.push_back(item.kind == Kind::real ? item.real : child(&item).real());
  }
  return values;
}

std::vector<std::string_view> Metadata::strings() const {
  std::vector<std::string_view> values;
  values.reserve(expect(Kind::array).size);
  for (const auto& item : node_->children()) {
    values.push_back(item.kind == Kind::string ? item.string() : child(&item).string());
  }
  return values;
}

std::string Metadata::where() const {
  std::string path = missing_;
  if (tree_) find_path(tree_->root(), node_, path);
  if (path.starts_with('.')) path.erase(0, 1);
  if (!tree_) return path;
  return path.empty() ? tree_->file() : format("{}: {}", tree_->file(), path);
}

void Metadata::refuse(std::string_view problem) const { bad_input("{} {}", abridged(where()), abridged(problem)); }

}  // namespace engine
