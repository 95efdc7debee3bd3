#include "platform/environment.hpp"

#include "platform/names.hpp"

namespace engine::platform {

std::vector<std::string> search_path(const char* name) {
  const std::string list = variable(name).value_or("");
  if (list.empty()) return {};
  std::vector<std::string> elements(1);
  for (const char character : list) {
    if (character == (is_windows ? ';' : ':')) {
      elements.emplace_back();
    } else {
      elements.back() += character;
    }
  }
  return elements;
}

}  // namespace engine::platform
