#include "core/chat/format.hpp"

#include "core/grammar/token_trie.hpp"

namespace engine::chat {

Format Format::detect(const Tokenizer& tokenizer, std::string_view chat_template) {
  const auto writes = [&](std::string_view text) { return chat_template.find(text) != std::string_view::npos; };
  Format format{tokenizer};
  const auto set_calls = [&](ToolSyntax syntax, std::string_view begin, std::string_view end) {
    format.tools = syntax;
    format.call_begin = format.marker(begin);
    format.call_end = format.marker(end);
  };
  const auto set_reasoning = [&](std::string_view begin, std::string_view end) {
    if (!writes(begin) && !writes(end)) return;
    format.reasoning_begin = format.marker(begin);
    format.reasoning_end = format.marker(end);
  };

  set_reasoning("<think>", "</think>");
  set_reasoning("[THINK]", "[/THINK]");
  if (writes("<|channel|>")) {
    format.tools = ToolSyntax::harmony;
  } else if (writes("<|tool_call>")) {
    set_calls(ToolSyntax::gemma, "<|tool_call>", "<tool_call|>");
    set_reasoning("<|channel>", "<channel|>");
    format.reasoning_label = "thought\n";
    format.turn_end = format.marker("<|tool_response>");
  } else if (writes("[TOOL_CALLS]")) {
    set_calls(writes("[ARGS]") ? ToolSyntax::mistral_named : ToolSyntax::mistral_list, "[TOOL_CALLS]", "");
    format.has_call_ids = writes("[CALL_ID]");
  } else if (writes("<tool_call>") && writes("<function=")) {
    set_calls(ToolSyntax::qwen_xml, "<tool_call>", "</tool_call>");
  } else if (writes("<tool_call>") && !writes("<arg_key>") && !writes("<invoke")) {
    set_calls(ToolSyntax::qwen_json, "<tool_call>", "</tool_call>");
  } else if (writes("<|start_header_id|>") && writes("\"parameters\"")) {
    set_calls(ToolSyntax::llama, "<|python_tag|>", "");
  }
  return format;
}

std::string Format::marker(std::string_view spelling) const {
  const std::optional<Token> token = spelling.empty() ? std::nullopt : tokenizer.find(spelling);
  return token ? grammar::marked_bytes(tokenizer, *token) : std::string(spelling);
}

Opening opening_after(const Format& format, std::string_view ending) {
  if (format.reasoning_begin.empty()) return Opening::anywhere;
  ending = trimmed(ending);
  if (ending.ends_with(spelled_out(format.reasoning_end))) return Opening::in_answer;
  const std::string begin = spelled_out(format.reasoning_begin + format.reasoning_label);
  return ending.ends_with(trimmed(begin)) ? Opening::in_reasoning : Opening::anywhere;
}

std::string spelled_out(std::string_view marked) {
  std::string text(marked);
  std::erase_if(text, [](char byte) { return byte == grammar::control_begin || byte == grammar::control_end; });
  return text;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
  return text.substr(0, text.find_last_not_of(white_space) + 1);
}

}  // namespace engine::chat
