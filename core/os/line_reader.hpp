#pragma once

#include <memory>
#include <string>

namespace engine::os {

/// Reads lines from the terminal, prompting on standard error. It edits them through libedit, which it opens at run
/// time; without that, and on Windows, the terminal's own editing has to do. For programs only.
class LineReader {
 public:
  enum class Outcome { line, interrupted, end_of_input };

  explicit LineReader(bool try_editing);
  ~LineReader();

  Outcome read(const char* prompt, std::string& line) const;

 private:
  struct Editor;
  std::unique_ptr<Editor> editor_;
};

}  // namespace engine::os
