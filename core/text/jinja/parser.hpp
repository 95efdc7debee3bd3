#pragma once

#include <string_view>

#include "core/text/jinja/syntax.hpp"

namespace engine::jinja {

/// A parsed template. Rendering never changes it.
class Template {
 public:
  /// Must not run inside a sandbox, since the literals outlive it.
  explicit Template(std::string_view source);

  const Body& body() const { return body_; }

 private:
  Body body_;
};

}  // namespace engine::jinja
