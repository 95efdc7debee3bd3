#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/text/jinja/sandbox.hpp"
#include "core/text/text_span.hpp"

namespace engine::jinja {

enum class Origin { markup, content };

/// A string that remembers which of its bytes came from message content. Every string operation is built from
/// `append`, so none can lose track of that or escape the sandbox's limits.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::markup) { append(bytes, origin); }
  Text(const Text& other) { append(other); }
  Text(Text&&) = default;
  Text& operator=(const Text& other) { return *this = Text(other); }
  Text& operator=(Text&&) = default;

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }

  /// Sorted; no two touch.
  const std::vector<TextSpan>& content_spans() const { return spans_; }
  Origin origin_at(size_t offset) const;

  void append(std::string_view bytes, Origin origin = Origin::markup);
  void append(const Text& other, size_t begin, size_t end);
  void append(const Text& other) { append(other, 0, other.size()); }

  Text slice(size_t begin, size_t end) const;

 private:
  std::vector<TextSpan>::const_iterator first_span_after(size_t offset) const;
  void mark(TextSpan span);

  Sandbox::Loan loan_;
  std::string bytes_;
  std::vector<TextSpan> spans_;
};

}  // namespace engine::jinja
