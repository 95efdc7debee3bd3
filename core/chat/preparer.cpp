#include "core/chat/preparer.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/base/ascii.hpp"
#include "core/base/error.hpp"
#include "core/chat/output_grammar.hpp"
#include "core/chat/prompt_length.hpp"
#include "core/chat/template_context.hpp"
#include "core/chat/tool_calls.hpp"

namespace engine::chat {
namespace {

constexpr size_t max_messages = 50'000;

void check_tools(const Request& request) {
  if (request.tools.size() > max_tools) bad_input("there are over {} tools", max_tools);
  std::set<std::string_view> names;
  for (const Tool& tool : request.tools) {
    const auto is_allowed = [](uint8_t byte) {
      return ascii::is_alphanumeric(byte) || byte == '_' || byte == '-' || byte == '.';
    };
    if (tool.name.empty() || tool.name.size() > max_tool_name_bytes || !std::ranges::all_of(tool.name, is_allowed)) {
      bad_input("a tool's name must be 1 to {} letters, digits, _, - or ., unlike '{:.140}'", max_tool_name_bytes,
                tool.name);
    }
    if (!names.insert(tool.name).second) bad_input("two tools are named {}", tool.name);
    if (tool.parameters && !tool.parameters.is(JsonValue::Kind::object)) tool.parameters.reject("must be an object");
  }
  for (const std::string& name : request.tool_choice.names) {
    if (!names.contains(name)) bad_input("tool_choice names '{:.140}', which is not among the tools", name);
  }
  if (request.tool_choice.mode == ToolChoice::Mode::required && names.empty()) {
    bad_input("tool_choice requires a call, but there are no tools");
  }
}

std::vector<Tool> callable_tools(const Request& request) {
  const ToolChoice& choice = request.tool_choice;
  std::vector<Tool> tools = request.tools;
  std::erase_if(tools, [&](const Tool& tool) {
    return choice.mode == ToolChoice::Mode::none ||
           (!choice.names.empty() && std::ranges::count(choice.names, tool.name) == 0);
  });
  return tools;
}

void begin_answer(Prompt& prompt, const OutputShape& shape, const std::string& text) {
  if (shape.opening == Opening::in_reasoning) prompt.text += "\n" + spelled_out(shape.format.reasoning_end) + "\n\n";
  if (shape.format.is_harmony()) prompt.text += "<|channel|>final<|message|>";
  prompt.content_spans.push_back({prompt.text.size(), prompt.text.size() + text.size()});
  prompt.text += text;
}

// Vocabularies often leave these unmarked as special, so that they show in output; but a message must not forge them.
constexpr std::array protocol_markers = {
    "<think>",      "</think>",     "<tool_call>",      "</tool_call>",     "<tool_response>", "</tool_response>",
    "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", "<|channel>",      "<channel|>",
    "<|\"|>",       "<|channel|>",  "<|message|>",      "<|constrain|>",    "<|start|>",       "<|end|>"};

// Places within each such marker that a message spells, in order, and then the end of the text.
std::vector<size_t> cuts_in(const Prompt& prompt, const Tokenizer& tokenizer) {
  std::vector<size_t> cuts{prompt.text.size()};
  for (const std::string_view marker : protocol_markers) {
    const std::optional<Token> token = tokenizer.find(marker);
    if (!token || tokenizer.is_control(*token)) continue;
    for (size_t at = prompt.text.find(marker); at != std::string::npos; at = prompt.text.find(marker, at + 1)) {
      const auto span = std::ranges::upper_bound(prompt.content_spans, at, {}, &TextSpan::end);
      if (span != prompt.content_spans.end() && span->begin < at + marker.size()) cuts.push_back(at + 1);
    }
  }
  std::ranges::sort(cuts);
  return cuts;
}

std::vector<Token> encode(const Prompt& prompt, const Tokenizer& tokenizer) {
  std::vector<Token> tokens;
  size_t begin = 0;
  for (const size_t end : cuts_in(prompt, tokenizer)) {
    std::vector<TextSpan> spans;
    auto span = std::ranges::upper_bound(prompt.content_spans, begin, {}, &TextSpan::end);
    for (; span != prompt.content_spans.end() && span->begin < end; ++span) {
      spans.push_back({std::max(span->begin, begin) - begin, std::min(span->end, end) - begin});
    }
    const std::vector<Token> part = tokenizer.encode(std::string_view(prompt.text).substr(begin, end - begin),
                                                     {.add_special = false, .literal_spans = spans});
    tokens.insert(tokens.end(), part.begin(), part.end());
    begin = end;
  }
  return tokens;
}

}  // namespace

std::shared_ptr<grammar::Matcher> PreparedRequest::make_matcher() const {
  return grammar ? std::make_shared<grammar::Matcher>(grammar, trie) : nullptr;
}

Preparer::Preparer(Tokenizer tokenizer, const LanguageModel& network)
    : tokenizer_(std::move(tokenizer)),
      vocabulary_size_(network.vocabulary_size),
      sampling_(network.sampling),
      plain_{tokenizer_.chat_template(), Format::detect(tokenizer_, tokenizer_.chat_template())},
      with_tools_(plain_) {
  if (const std::string_view source = tokenizer_.chat_template("tool_use"); !source.empty()) {
    with_tools_ = {source, Format::detect(tokenizer_, source)};
  }
}

Prompt Preparer::render(const Layout& layout, const Request& request) const {
  if (layout.source.empty()) bad_input("this model has no chat template, so it can only continue a text");
  {
    const std::scoped_lock lock(mutex_);
    if (!layout.chat_template) {
      layout.chat_template.emplace(layout.source, std::string(tokenizer_.bos_text()),
                                   std::string(tokenizer_.eos_text()));
    }
  }
  return layout.chat_template->render_json(template_context(request, layout.format, layout.source).text());
}

PreparedRequest Preparer::lay_out(const Request& request, std::optional<uint32_t> context) const {
  if (request.messages.size() > max_messages) bad_input("there are over {} messages", max_messages);
  check_tools(request);
  auto shape = std::make_shared<OutputShape>(OutputShape{.format = {tokenizer_},
                                                         .tools = callable_tools(request),
                                                         .parallel_calls = request.tool_choice.parallel,
                                                         .answer_is_json = static_cast<bool>(request.schema),
                                                         .stop_strings = request.stop_strings});
  if (request.text || !request.tokens.empty()) {
    shape->continues_text = request.text != "";
    if (request.text && context) refuse_if_far_too_long(tokenizer_, *request.text, *context - 1);
    return {request.text ? tokenizer_.encode(*request.text) : request.tokens, shape};
  }

  if (request.messages.empty()) bad_input("there is no message to answer");
  const Layout& layout = shape->tools.empty() ? plain_ : with_tools_;
  shape->format = layout.format;
  Prompt prompt = render(layout, request);
  if (!shape->tools.empty() && layout.format.tools == ToolSyntax::none) {
    bad_input("this model's chat template has no known format for tool calls; send the request without tools");
  }
  if (layout.format.tools == ToolSyntax::qwen_xml) shape->parameter_types = parameter_types(shape->tools);
  const size_t content_end = prompt.content_spans.empty() ? 0 : prompt.content_spans.back().end;
  shape->opening = opening_after(layout.format, std::string_view(prompt.text).substr(content_end));
  if (request.continues_last_message) {
    const Message& last = request.messages.back();
    if (last.role != Role::assistant || !last.calls.empty()) bad_input("only an assistant's text can be continued");
    begin_answer(prompt, *shape, last.content);
    shape->continues_text = true;
  }
  if (context) refuse_if_far_too_long(tokenizer_, prompt.text, *context - 1);
  return {encode(prompt, tokenizer_), shape};
}

PreparedRequest Preparer::prepare(const Request& request, std::optional<uint32_t> context) const {
  check_stop_strings(request.stop_strings);
  PreparedRequest prepared = lay_out(request, context);
  if (context && prepared.prompt.size() >= *context) throw PromptTooLong(prepared.prompt.size(), false, *context - 1);
  prepared.choices = request.choices;
  prepared.max_tokens = request.max_tokens;
  prepared.sampling = resolve_sampling(request.sampling, sampling_);
  prepared.logprobs = request.logprobs;
  prepared.ignores_end_tokens = request.ignores_end_tokens;

  const auto require_known = [&](Token token, const char* place) {
    if (static_cast<uint32_t>(token) < vocabulary_size_) return;
    bad_input("{} has token {}, but the model has only {} tokens", place, token, vocabulary_size_);
  };
  for (const Token token : prepared.prompt) require_known(token, "the prompt");
  for (const auto& [token, bias] : prepared.sampling.logit_bias) require_known(token, "the logit bias");

  prepared.grammar = output_grammar(*prepared.shape, request);
  if (!prepared.grammar) return prepared;
  if (tokenizer_.end_tokens().empty()) bad_input("this model has no end token, so its output cannot be constrained");
  const std::scoped_lock lock(mutex_);
  if (!trie_) trie_ = std::make_shared<grammar::TokenTrie>(tokenizer_, vocabulary_size_);
  prepared.trie = trie_;
  return prepared;
}

}  // namespace engine::chat
