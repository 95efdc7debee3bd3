#include "core/text/jinja/text.hpp"

#include <algorithm>

namespace engine::jinja {
namespace {

constexpr size_t large_block = 128 << 10;  // from here on, an allocator maps memory afresh

}  // namespace

std::vector<TextSpan>::const_iterator Text::first_span_after(size_t offset) const {
  return std::partition_point(spans_.begin(), spans_.end(), [&](const TextSpan& span) { return span.end <= offset; });
}

Origin Text::origin_at(size_t offset) const {
  const auto span = first_span_after(offset);
  return span != spans_.end() && span->begin <= offset ? Origin::content : Origin::markup;
}

void Text::mark(TextSpan span) {
  if (span.begin == span.end) return;
  if (!spans_.empty() && spans_.back().end == span.begin) {
    spans_.back().end = span.end;
    return;
  }
  Sandbox::spend_bytes(sizeof span);
  loan_.grow(sizeof span);
  spans_.push_back(span);
}

void Text::append(std::string_view bytes, Origin origin) {
  // Beside the fixed cost of a call, a block copy is several times as fast as a scan. But a large block may be given
  // fresh pages each time, which cost more than the copy.
  Sandbox::spend_bytes(48 + (bytes.size() < large_block ? bytes.size() / 2 : 2 * bytes.size()));
  Sandbox::check_string_size(size() + bytes.size());
  loan_.grow(bytes.size());
  if (origin == Origin::content) mark({size(), size() + bytes.size()});
  bytes_ += bytes;
}

void Text::append(const Text& other, size_t begin, size_t end) {
  const size_t start = size();
  append(other.view().substr(begin, end - begin));
  for (auto span = other.first_span_after(begin); span != other.spans_.end() && span->begin < end; ++span) {
    mark({start + std::max(span->begin, begin) - begin, start + std::min(span->end, end) - begin});
  }
}

Text Text::slice(size_t begin, size_t end) const {
  Text part;
  part.append(*this, begin, end);
  return part;
}

}  // namespace engine::jinja
