#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/chat/format.hpp"
#include "core/chat/reply.hpp"
#include "core/runtime/stop_strings.hpp"

namespace engine::chat {

/// What to expect of a model's output.
struct OutputShape {
  Format format;
  Opening opening = Opening::anywhere;
  bool continues_text = false;  ///< of the prompt, so that white space at its start counts
  std::vector<Tool> tools = {};
  bool parallel_calls = true;
  bool answer_is_json = false;  ///< so a marker within it is part of a string
  std::vector<std::string> stop_strings = {};
};

/// Sorts one choice's tokens into reasoning, answer and tool calls, holding back only what may yet turn out to be
/// something else. A call comes once it is whole; one that is malformed comes as part of the answer. It never throws.
class OutputParser {
 public:
  explicit OutputParser(std::shared_ptr<const OutputShape> shape);

  /// Sets `finish` if the output ends here, at a stop string or after the last call that is allowed.
  Output push(Token token);
  /// What was held back. `cause` is `end` or `length`.
  Output finish(Finish cause);

  bool in_reasoning() const { return place_ == Place::reasoning; }

 private:
  enum class Place { start, reasoning, answer_start, answer, call, header };

  void parse();
  bool advance();
  bool at_start();
  bool at_answer_start();
  bool in_text(Piece::Kind kind, std::string_view marker, Place next);
  bool in_answer();
  bool in_call();
  bool in_header();
  bool could_become(std::string_view marker, size_t from) const;
  bool add_calls(std::string_view text);
  void add_text(Piece::Kind kind, std::string_view marked);
  void emit(Piece::Kind kind, std::string text);

  std::shared_ptr<const OutputShape> shape_;
  const Format& format_;
  StreamDecoder decoder_;
  StopStrings stop_strings_;
  Place place_;
  bool ended_ = false;
  std::string pending_;     // marked text that has no place yet
  size_t searched_ = 0;     // of it, for the end of a call
  std::string call_start_;  // the text that opened the call
  std::string recipient_;
  bool skips_space_;        // a marker came last
  std::string held_space_;  // it is dropped if a marker comes next
  size_t calls_ = 0;
  Output output_;
};

}  // namespace engine::chat
