// What comes back for a request: updates as they happen, and their sum.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/chat/request.hpp"

namespace engine::chat {

struct Piece {
  enum class Kind { reasoning, answer, call };

  Kind kind = Kind::answer;
  std::string text = {};  ///< whole characters
  ToolCall call = {};     ///< always whole
};

struct TokenLogprob {
  std::string bytes;
  float logprob = 0;
  std::vector<TokenLogprob> likeliest = {};
};

enum class Finish { end, stop_string, tool_calls, length };

/// What one choice has added.
struct Output {
  std::vector<Piece> pieces;
  std::vector<TokenLogprob> logprobs;
  std::optional<Finish> finish;
  std::string stop_string;  ///< the one that ended it
};

struct Usage {
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;     ///< of those
  size_t generated_tokens = 0;  ///< of all choices, with end tokens
  size_t reasoning_tokens = 0;  ///< of those
  double first_token_seconds = 0;
  double seconds = 0;
};

struct Failure {
  std::string message;
  bool model_lost = false;  ///< later requests will fail too
  bool is_bad_input = false;
  bool lacks_memory = false;
};

struct Update {
  uint32_t choice = 0;
  Output output = {};
  Usage usage = {};  ///< so far
  bool last = false;
  std::optional<Failure> failure = {};  ///< only in a last one
  kit::Sample sample = {};              ///< what brought it about, unless it has a failure
};

struct Reply {
  /// In each, neighbouring text of one kind is one piece.
  std::vector<Output> choices;
  Usage usage;

  void add(const Update& update);
};

/// All of an output's text of one kind.
std::string text_of(const Output& output, Piece::Kind kind);

/// Random letters and digits.
std::string random_id(size_t length);

}  // namespace engine::chat
