#pragma once

#include <string>

namespace engine::os {

/// Reads lines from the terminal, prompting on standard error. It edits them through libedit, which it opens at run
/// time; without that, the terminal's own editing has to do. For programs only.
class LineReader {
 public:
  enum class Outcome { line, interrupted, end_of_input };

  explicit LineReader(bool try_editing);

  Outcome read(const char* prompt, std::string& line) const;

 private:
  bool read_edited(const char* prompt, std::string& line) const;

  char* (*readline_)(const char*) = nullptr;
  int (*add_history_)(const char*) = nullptr;
};

}  // namespace engine::os
