#include "core/chat/output_grammar.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/grammar/characters.hpp"
#include "core/grammar/schema.hpp"

namespace engine::chat {
namespace {

using grammar::Grammar;
using grammar::Notation;
using grammar::Rule;

Notation notation_of(const Format& format) {
  if (format.tools == ToolSyntax::gemma) {
    const std::string quote = format.marker("<|\"|>");
    return {.quote = quote,
            .string_terminator = quote,
            .key_begin = "",
            .key_end = ":",
            .has_spaces = false,
            .sorts_keys = true};
  }
  if (format.tools != ToolSyntax::qwen_xml) return {};
  const Notation of_values{.quote = "", .string_terminator = "</parameter>", .inner = std::make_shared<Notation>()};
  return {.object_begin = "",
          .key_begin = "<parameter=",
          .key_end = ">\n",
          .member_end = "\n</parameter>\n",
          .member_separator = "",
          .object_end = "",
          .has_spaces = false,
          .inner = std::make_shared<Notation>(of_values)};
}

class Builder {
 public:
  Builder(Grammar& grammar, const OutputShape& shape, const Request& request)
      : grammar_(grammar),
        shape_(shape),
        format_(shape.format),
        request_(request),
        notation_(notation_of(format_)),
        space_(grammar.repeat(grammar.one_of({" ", "\n"}), 0, 2)) {}

  Rule output() {
    std::vector<Rule> endings;
    if (request_.tool_choice.mode != ToolChoice::Mode::required) endings.push_back(answer());
    if (!shape_.tools.empty()) endings.push_back(calls());
    return grammar_.sequence({reasoning(), grammar_.choice(std::move(endings))});
  }

 private:
  Rule text(std::string_view bytes) { return grammar_.text(bytes); }
  Rule marker(std::string_view spelling) { return text(format_.marker(spelling)); }
  Rule all(std::vector<Rule> parts) { return grammar_.sequence(std::move(parts)); }
  Rule up_to(const std::string& end) { return all({grammar::text_without(grammar_, end), text(end)}); }
  Rule channel(std::string_view name) { return all({marker("<|channel|>"), text(name)}); }
  Rule content_type() {
    return grammar_.optional(all({text(" "), grammar_.optional(marker("<|constrain|>")), text("json")}));
  }

  Rule reasoning() {
    if (format_.is_harmony()) {
      return grammar_.optional(all({channel("analysis"), marker("<|message|>"), up_to(format_.marker("<|end|>")),
                                    marker("<|start|>"), text("assistant")}));
    }
    if (format_.reasoning_begin.empty() || shape_.opening == Opening::in_answer) return space_;
    const Rule rest = all({up_to(format_.reasoning_end), space_});
    if (shape_.opening == Opening::in_reasoning) return rest;
    return all({space_, grammar_.optional(all({text(format_.reasoning_begin), rest}))});
  }

  Rule answer() {
    const Rule body = request_.schema ? satisfiable(request_.schema, {}, false) : free_text();
    return format_.is_harmony() ? all({channel("final"), content_type(), marker("<|message|>"), body}) : body;
  }

  // Text that the parser will not take for a call.
  Rule free_text() {
    const Rule rest = grammar::text_without(grammar_, format_.call_begin);
    if (format_.tools != ToolSyntax::llama) return rest;
    const auto first = grammar::complement({{'{', '{'}, {'\t', '\r'}, {' ', ' '}});
    return grammar_.optional(all({grammar::raw_character(grammar_, first), rest}));
  }

  Rule satisfiable(const JsonValue& schema, const Notation& notation, bool objects_only) {
    const Rule rule = grammar::schema_rule(grammar_, budget_, schema, notation, objects_only);
    if (!grammar_.start_with(rule)) schema.reject("cannot be met: no value that can be generated satisfies it");
    return rule;
  }

  Rule arguments(const Tool& tool) {
    if (!tool.parameters) return no_arguments_;
    if (tool.strict) return satisfiable(tool.parameters, notation_, true);
    // Beside a strict tool or a schema, a lax tool that the model may choose keeps its freedom.
    if (request_.tool_choice.mode == ToolChoice::Mode::required) {
      try {
        return satisfiable(tool.parameters, notation_, true);
      } catch (const Error& error) {
        log::debug("the arguments of {} are held only to be an object: {}", tool.name, error.what());
      }
    }
    return any_arguments_;
  }

  Rule json_call(const Tool& tool, std::string_view key) {
    const Rule gap = grammar_.optional(text(" "));
    return all({text("{\"name\":"), gap, text(Json(tool.name).text() + ","), gap, text(format("\"{}\":", key)), gap,
                arguments(tool), text("}")});
  }

  Rule call(const Tool& tool) {
    switch (format_.tools) {
      case ToolSyntax::qwen_xml:
        return all({text("\n<function=" + tool.name + ">\n"), arguments(tool), text("</function>\n")});
      case ToolSyntax::gemma:
        return all({text("call:" + tool.name), arguments(tool)});
      case ToolSyntax::mistral_named: {
        const Rule id = grammar_.repeat(grammar::raw_character(grammar_, {{'0', '9'}, {'A', 'Z'}, {'a', 'z'}}), 9, 9);
        return all({text(tool.name), format_.has_call_ids ? all({marker("[CALL_ID]"), id}) : grammar_.empty(),
                    marker("[ARGS]"), arguments(tool)});
      }
      case ToolSyntax::harmony: {
        const Rule recipient = text(" to=functions." + tool.name);
        return all({grammar_.choice({all({recipient, channel("commentary")}), all({channel("commentary"), recipient})}),
                    content_type(), marker("<|message|>"), arguments(tool)});
      }
      case ToolSyntax::llama:
        return json_call(tool, "parameters");
      default:
        return all({space_, json_call(tool, "arguments"), space_});
    }
  }

  Rule calls() {
    // First, since a lax tool may use up the budget.
    no_arguments_ = satisfiable(JsonValue::try_parse(R"({"properties": {}})"), notation_, true);
    any_arguments_ = satisfiable(JsonValue::try_parse("{}"), notation_, true);
    std::vector<Rule> each;
    each.reserve(shape_.tools.size());
    for (const Tool& tool : shape_.tools) each.push_back(call(tool));
    const Rule one = grammar_.choice(std::move(each));
    const Rule begin = text(format_.call_begin);
    if (format_.one_call_a_turn()) return all({grammar_.optional(begin), one});

    const uint32_t more = shape_.parallel_calls ? grammar::unbounded : 0;
    const bool may_talk_first = request_.tool_choice.mode == ToolChoice::Mode::automatic && !request_.schema;
    const Rule talk = may_talk_first ? free_text() : grammar_.empty();
    if (format_.tools == ToolSyntax::mistral_list) {
      return all({talk, begin, space_, text("["), one, grammar_.repeat(all({text(","), one}), 0, more), text("]")});
    }
    const Rule whole = all({begin, one, text(format_.call_end)});
    const Rule between = grammar_.optional(text(format_.call_end.empty() ? "" : "\n"));
    return all(
        {talk, whole, grammar_.repeat(all({between, whole}), 0, more), grammar_.optional(text(format_.turn_end))});
  }

  Grammar& grammar_;
  const OutputShape& shape_;
  const Format& format_;
  const Request& request_;
  Notation notation_;
  Rule space_;
  grammar::Budget budget_;
  Rule no_arguments_ = 0;
  Rule any_arguments_ = 0;
};

}  // namespace

std::shared_ptr<const Grammar> output_grammar(const OutputShape& shape, const Request& request) {
  const bool restricts_calls = request.tool_choice.mode == ToolChoice::Mode::required ||
                               shape.tools.size() < request.tools.size() ||
                               std::ranges::any_of(shape.tools, &Tool::strict);
  if (!request.schema && (shape.tools.empty() || !restricts_calls)) return nullptr;
  if (request.continues_last_message) bad_input("a message cannot be continued under a schema or a forced tool call");
  if (request.ignores_end_tokens) bad_input("end tokens cannot be ignored under a schema or a forced tool call");
  auto grammar = std::make_shared<Grammar>();
  grammar->start_with(Builder(*grammar, shape, request).output());
  return grammar;
}

}  // namespace engine::chat
