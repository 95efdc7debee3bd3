#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/chat/output_shape.hpp"
#include "core/chat/reply.hpp"
#include "core/runtime/stop_strings.hpp"

namespace engine::chat {

/// Sorts one choice's tokens into reasoning, answer and tool calls, holding back only what may yet turn out to be
/// something else. A call comes once it is whole; one that is malformed comes as part of the answer. Calls within
/// the reasoning count if the output ends with them, and are otherwise a draft. It never throws.
class OutputParser {
 public:
  explicit OutputParser(std::shared_ptr<const OutputShape> shape);

  /// Sets `finish` if the output ends here, at a stop string or after the last call that is allowed.
  Output push(Token token);
  /// The same for whole characters and control tokens. How they are divided among calls makes no difference.
  Output push_marked(std::string_view text);
  /// What was held back. `cause` is `end` or `length`.
  Output finish(Finish cause);

  bool in_reasoning() const { return place_ == Place::reasoning || place_ == Place::draft; }

 private:
  enum class Place { start, reasoning, draft, answer_start, answer, call, header };

  void parse();
  bool advance();
  bool at_start();
  bool at_answer_start();
  bool in_text(Piece::Kind kind, std::string_view marker, Place next, std::string_view other_marker = {});
  bool in_thought();
  bool in_draft();
  bool in_answer();
  bool in_call();
  bool in_header();
  bool could_become(std::string_view marker, size_t from) const;
  bool may_call() const { return !shape_->tools.empty() && !shape_->answer_is_json; }
  bool has_given_up() const;
  std::vector<ToolCall> calls_in(std::string_view text);
  bool add_calls(std::vector<ToolCall> calls);
  void add_text(Piece::Kind kind, std::string_view marked);
  void emit(Piece::Kind kind, std::string text);

  std::shared_ptr<const OutputShape> shape_;
  const Format& format_;
  StreamDecoder decoder_;
  StopStrings stop_strings_;
  Place place_;
  bool ended_ = false;
  bool was_cut_ = false;
  size_t misread_bytes_ = 0;  // that were tried as calls in vain
  std::string pending_;       // marked text that has no place yet
  size_t searched_ = 0;       // of it, for the end of a call or a draft
  std::string call_start_;    // the text that opened the call
  std::string recipient_;
  bool skips_space_;        // a marker came last
  std::string held_space_;  // it is dropped if a marker comes next
  size_t calls_ = 0;
  Output output_;
};

}  // namespace engine::chat
