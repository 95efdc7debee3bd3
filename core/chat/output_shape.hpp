#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/chat/format.hpp"
#include "core/chat/request.hpp"

namespace engine::chat {

/// Sets of grammar::Type.
struct ParameterTypes {
  std::map<std::string, unsigned, std::less<>> declared;
  unsigned others = 0;
};

/// What to expect of a model's output.
struct OutputShape {
  Format format;
  Opening opening = Opening::anywhere;
  bool continues_text = false;  ///< of the prompt, so that white space at its start counts
  std::vector<Tool> tools = {};
  std::vector<ParameterTypes> parameter_types = {};  ///< for each tool, if the format's values have no quotes
  bool parallel_calls = true;
  bool answer_is_json = false;  ///< so a marker within it is part of a string
  std::vector<std::string> stop_strings = {};
};

}  // namespace engine::chat
