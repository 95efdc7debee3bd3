// A template, and perhaps after a zero byte its variables in JSON.
#include "core/base/utf8.hpp"
#include "core/text/jinja/evaluator.hpp"
#include "core/text/jinja/json_reader.hpp"
#include "tests/fuzz/target.hpp"

namespace engine::fuzz {
namespace {

// Low, so that a runaway template does not use up the time.
constexpr jinja::Limits limits{.steps = 20'000, .string_bytes = 64 << 10, .memory_bytes = 1 << 20};

constexpr std::string_view usual_variables = R"({
  "word": "naïve 猫🙂", "numbers": [3, 1, 2], "odd": ["'\"\\\n\u0001\u00a0", 1e-7, 18446744073709551616, true, null],
  "people": [{"name": "bo", "age": 30, "pet": {"kind": "cat"}}, {"name": "Al", "age": 9}],
  "schema": {"type": "array", "items": {}}, "tree": [{"name": "a", "children": [{"name": "b"}]}],
  "messages": [{"role": "user", "content": " Hi"},
               {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {"a": 1}}}]}]})";

bool is_utf8(std::string_view text) { return utf8::valid_prefix(text) == text.size(); }

void render(std::string_view input) {
  const std::string_view source = input.substr(0, input.find('\0'));
  const jinja::Template parsed(source);
  const jinja::Sandbox sandbox(limits);
  const std::string_view variables = source.size() < input.size() ? input.substr(source.size() + 1) : usual_variables;
  const jinja::Text text = jinja::render(parsed, jinja::read_json(variables, jinja::Origin::content).dict());

  check(text.size() <= limits.string_bytes, "the output is within its limit");
  check(!is_utf8(source) || is_utf8(text.view()), "UTF-8 in gives UTF-8 out");
  const TextSpan* previous = nullptr;
  for (const TextSpan& span : text.content_spans()) {
    check(span.begin < span.end && span.end <= text.size(), "a span of content is within the output");
    check(previous == nullptr || previous->end < span.begin, "spans of content are in order, and apart");
    previous = &span;
  }
}

const Target target("jinja", render);

}  // namespace
}  // namespace engine::fuzz
