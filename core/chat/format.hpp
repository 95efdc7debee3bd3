#pragma once

#include <string>
#include <string_view>

#include "core/text/tokenizer.hpp"

namespace engine::chat {

enum class ToolSyntax {
  none,
  qwen_json,      ///< <tool_call>{"name": N, "arguments": A}</tool_call>
  qwen_xml,       ///< <tool_call><function=N><parameter=K>V</parameter></function></tool_call>
  llama,          ///< {"name": N, "parameters": A} as the whole answer, perhaps after <|python_tag|>
  mistral_list,   ///< [TOOL_CALLS][{"name": N, "arguments": A}]
  mistral_named,  ///< [TOOL_CALLS]N[ARGS]A
  gemma,          ///< <|tool_call>call:N{K:<|"|>V<|"|>}<tool_call|>
  harmony,        ///< <|channel|>commentary to=functions.N<|message|>A
};

/// How a model sets its reasoning and its tool calls apart from its answer. Markers are in marked text (see
/// token_trie.hpp), and empty where the model has none.
struct Format {
  /// From the markers that a chat template writes.
  static Format detect(const Tokenizer& tokenizer, std::string_view chat_template);

  /// A marker as this model writes it: as a control token, or as text.
  std::string marker(std::string_view spelling) const;

  Tokenizer tokenizer;
  ToolSyntax tools = ToolSyntax::none;
  std::string reasoning_begin = {};
  std::string reasoning_label = {};  ///< text that follows it, and is no part of the reasoning
  std::string reasoning_end = {};
  std::string call_begin = {};
  std::string call_end = {};  ///< empty if calls run to the end of the output
  std::string turn_end = {};  ///< ends the output like an end token
  bool has_call_ids = false;  ///< writes [CALL_ID] and an id before the arguments

  bool is_harmony() const { return tools == ToolSyntax::harmony; }
  bool has_reasoning() const { return !reasoning_begin.empty() || is_harmony(); }
  bool one_call_a_turn() const { return tools == ToolSyntax::llama || is_harmony(); }
};

/// Where in its output a prompt leaves the model.
enum class Opening { anywhere, in_reasoning, in_answer };

/// `ending` is the text that the template wrote after the last message.
Opening opening_after(const Format& format, std::string_view ending);

/// Marked text with its control tokens spelled out.
std::string spelled_out(std::string_view marked);

inline constexpr std::string_view white_space = " \t\r\n";

std::string_view trimmed(std::string_view text);

}  // namespace engine::chat
