// A model's output. The first byte picks the format, the second has settings, and the third says where pieces end.
#include "core/chat/tool_calls.hpp"
#include "core/base/utf8.hpp"
#include "core/chat/output_parser.hpp"
#include "tests/fuzz/chat_models.hpp"
#include "tests/fuzz/target.hpp"

namespace engine::fuzz {
namespace {

using namespace chat;

std::vector<OutputShape> make_shapes() {
  const JsonValue schema = JsonValue::try_parse(R"({"additionalProperties": {"type": "number"}, "properties": {
      "s": {"type": "string"}, "n": {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "o": {}}})");
  const std::vector<Tool> tools = {{"f", "", schema}, {"g"}, {"h", "", schema, true}};
  std::vector<OutputShape> shapes;
  for (const char* name : template_names) {
    const Tokenizer tokenizer = make_tokenizer(name);
    shapes.push_back({.format = Format::detect(tokenizer, tokenizer.chat_template()),
                      .tools = tools,
                      .parameter_types = parameter_types(tools)});
  }
  return shapes;
}

std::shared_ptr<const OutputShape> shape_for(uint8_t format, uint8_t settings) {
  static const std::vector<OutputShape> shapes = make_shapes();
  auto shape = std::make_shared<OutputShape>(shapes[format % shapes.size()]);
  if (!shape->format.reasoning_begin.empty()) shape->opening = static_cast<Opening>((settings & 3) % 3);
  shape->parallel_calls = (settings & 4) == 0;
  shape->answer_is_json = (settings & 8) != 0;
  if ((settings & 16) != 0) shape->stop_strings = {"stop", "\n\né"};
  if ((settings & 32) != 0) shape->tools.clear();
  shape->continues_text = (settings & 64) != 0;
  return shape;
}

// Control tokens where the text spells them, and otherwise bytes.
std::vector<Token> tokens_of(std::string_view text) {
  std::vector<Token> tokens;
  while (!text.empty()) {
    const auto begins = [&](const char* spelling) { return text[0] == spelling[0] && text.starts_with(spelling); };
    const auto* control = std::find_if(control_tokens.begin() + 1, control_tokens.end(), begins);
    const bool is_control = control != control_tokens.end();
    tokens.push_back(is_control ? end_token + static_cast<Token>(control - control_tokens.begin()) : text[0] & 0xFF);
    text.remove_prefix(is_control ? std::string_view(*control).size() : 1);
  }
  return tokens;
}

// Each piece but the last has this many tokens.
std::vector<std::string> pieces_of(std::span<const Token> tokens, const Tokenizer& tokenizer, size_t size) {
  StreamDecoder decoder(tokenizer);
  std::vector<std::string> pieces(1);
  for (size_t index = 0; index < tokens.size(); ++index) {
    if (index % size == 0) pieces.emplace_back();
    const bool is_control = tokenizer.is_control(tokens[index]);
    pieces.back() += is_control ? decoder.finish() : decoder.push(tokens[index]);
    if (is_control) pieces.back() += grammar::marked_bytes(tokenizer, tokens[index]);
  }
  pieces.back() += decoder.finish();
  return pieces;
}

template <typename Inputs>
std::string parsed(const std::shared_ptr<const OutputShape>& shape, const Inputs& inputs, auto push, Finish cause) {
  OutputParser parser(shape);
  Reply reply{.choices = {{}}};
  const Output& sum = reply.choices[0];
  for (const auto& input : inputs) {
    if (!sum.finish) reply.add({.output = (parser.*push)(input)});
  }
  if (!sum.finish) reply.add({.output = parser.finish(cause)});

  std::string summary = format("{} {}", static_cast<int>(sum.finish.value()), sum.stop_string);
  for (const auto& [kind, text, call] : sum.pieces) {
    summary += format("\xFF{}{}{}{}", static_cast<int>(kind), text, call.name, call.arguments);
    check(utf8::valid_prefix(text) == text.size(), "text is UTF-8");
    if (kind != Piece::Kind::call) continue;
    check(std::ranges::count(shape->tools, call.name, &Tool::name) == 1, "a call is of one of the tools");
    check(JsonValue::try_parse(call.arguments).is(JsonValue::Kind::object), "arguments are a JSON object");
  }
  return summary;
}

void compare(std::string_view input) {
  if (input.size() < 3) return;
  const auto shape = shape_for(input[0], input[1]);
  const Tokenizer& tokenizer = shape->format.tokenizer;
  const Finish cause = (input[1] & 128) != 0 ? Finish::length : Finish::end;
  std::vector<Token> tokens = tokens_of(input.substr(3));
  const bool never_refuses = accepts([&] {
    const std::string by_token = parsed(shape, tokens, &OutputParser::push, cause);
    const auto ends_turn = [&](Token token) {
      return token > end_token && grammar::marked_bytes(tokenizer, token) == shape->format.turn_end;
    };
    const auto turn = std::span(tokens.begin(), std::ranges::find_if(tokens, ends_turn));
    for (const size_t size : {size_t{2} + (input[2] & 31), tokens.size() + 1}) {
      check(by_token == parsed(shape, pieces_of(turn, tokenizer, size), &OutputParser::push_marked,
                               turn.size() < tokens.size() ? Finish::end : cause),
            "the result is the same however the output is divided");
    }
  });
  check(never_refuses, "no output is an error");
}

const Target target("tool_calls", compare);

}  // namespace
}  // namespace engine::fuzz
