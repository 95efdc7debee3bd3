#include <gtest/gtest.h>

#include <sstream>
#include <thread>

#include "core/base/error.hpp"
#include "core/text/chat/chat_template.hpp"
#include "core/text/jinja/evaluator.hpp"
#include "core/text/jinja/json_reader.hpp"
#include "tests/support/files.hpp"

namespace engine {
namespace {

struct Case {
  std::string source;
  std::string expected;
};

std::string replaced(std::string text, std::string_view old_part, std::string_view new_part) {
  for (size_t at = 0; (at = text.find(old_part, at)) != std::string::npos; at += new_part.size()) {
    text.replace(at, old_part.size(), new_part);
  }
  return text;
}

std::string repeated(std::string_view part, int count) {
  std::string text;
  while (count-- > 0) text += part;
  return text;
}

/// The text, with content between « and ».
std::string bracketed(Prompt prompt) {
  for (auto span = prompt.content_spans.rbegin(); span != prompt.content_spans.rend(); ++span) {
    prompt.text.insert(span->end, "»").insert(span->begin, "«");
  }
  return prompt.text;
}

template <typename Render>
std::string result_or_error(Render render) {
  try {
    return render();
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::input);
    return std::string("ERROR ") + error.what();
  }
}

std::string rendered(const std::string& source, const std::string& context = "{}") {
  return result_or_error([&] { return bracketed(ChatTemplate(source).render_json(context)); });
}

void expect_error(const std::string& result, const std::string& part) {
  EXPECT_TRUE(result.starts_with("ERROR ") && result.find(part) != std::string::npos)
      << "expected an error with \"" << part << "\", found: " << result.substr(0, 200);
}

TEST(Language, RendersWhatJinja2Does) {
  const auto folder = testing::source_folder() / "tests/core/templates";
  const std::string context = testing::read_file(folder / "language_context.json");
  std::istringstream lines(testing::read_file(folder / "language_cases.txt"));
  const auto decoded = [](const std::string& text) {
    return replaced(replaced(replaced(text, "⏎", "\n"), "␍", "\r"), "␣", " ");
  };
  int count = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    SCOPED_TRACE(line);
    const size_t arrow = line.find(" ==> ");
    ASSERT_NE(arrow, std::string::npos);
    const std::string expected = decoded(line.substr(arrow + 5));
    const std::string result = rendered(decoded(line.substr(0, arrow)), context);
    if (expected == "ERROR") {
      expect_error(result, "line 1");
    } else {
      EXPECT_EQ(result, expected);
    }
    ++count;
  }
  EXPECT_GT(count, 100);
}

TEST(Language, AllowsWhatTheSandboxOfTransformersLacks) {
  const Case cases[] = {
      {"{% set a = [1] %}{% set _ = a.append(2) %}{% set _ = a.extend(a) %}{{ a }}", "[1, 2, 1, 2]"},
      {"{% set a = [1, 2] %}{% set _ = a.insert(-1, 3) %}{{ a.pop(0) }}{{ a.pop() }}{{ a }}", "12[3]"},
      {"{% set d = {'a': 1, 'b': 2} %}{% set _ = d.update(c=3) %}{{ d.pop('a') }}{{ d.pop('z', 0) }}{{ d.c }}{{ d }}",
       "103{'b': 2, 'c': 3}"},
      {"{% set a = [1, 2] %}{% for n in a %}{{ a.pop() }}{% endfor %}", "21"},
      {"{{ {'pop': 1}.pop }}", "1"},
      {R"({{ '{"b": [1.5], "a": null}' | from_json }})", "{'b': [1.5], 'a': None}"},
      {"\xEF\xBB\xBF{{ 1 }}", "1"},
  };
  for (const auto& [source, expected] : cases) EXPECT_EQ(rendered(source), expected) << source;
}

TEST(Errors, NameTheLineAndTheCause) {
  const Case cases[] = {
      {"\n{{ 1 +\n }}", "line 3: expected an expression, found '}}'"},
      {"{{ (1 }}", "line 1: expected ')', found '}}'"},
      {"{{ 1 2 }}", "line 1: expected the end of the tag, found '2'"},
      {"\r\n{{ 1\n\n", "line 2: the tag is never closed; expected '}}'"},
      {"\n{{ 'a\n\\", "line 2: the string is never closed"},
      {"\n{# a\n", "line 2: the comment is never closed"},
      {"{% raw %}a{%", "line 1: 'raw' is never closed; expected 'endraw'"},
      {"{{ a ? b }}", "line 1: unexpected character '?'"},
      {"{{ '\\u12' }}", "line 1: invalid \\u escape in a string"},
      {"{{ 9223372036854775808 }}", "line 1: the number 9223372036854775808 is out of range"},
      {"\n{% if a %}\n\n", "line 2: the block is never closed; expected 'endif'"},
      {"{% for a in b %}\n{% endif %}", "line 2: unexpected tag 'endif' while looking for 'endfor'"},
      {"{% include 'a' %}", "line 1: unexpected tag 'include'"},
      {"{% for a in b %}{% macro m() %}{% break %}{% endmacro %}{% endfor %}", "line 1: 'break' is outside a loop"},
      {"{# \n #}{{ '\n' }}\n{{ user.name }}", "line 4: 'user' is undefined"},
      {"{% macro m() %}\n{{ 1 // 0 }}\n{% endmacro %}\n{{ m() }}", "line 2: division by zero"},
      {"{% macro m() %}\n{{ 1 }}\n{% endmacro %}\n{{ m() + 1 }}", "line 4: cannot add 'str' and 'int'"},
      {"{% if 0 %}\n{% elif 1 | nope %}{% endif %}", "line 2: unknown filter 'nope'"},
      {"{{ 1 is nope }}", "line 1: unknown test 'nope'"},
      {"{{ [].strip() }}", "line 1: 'list' object has no method 'strip'"},
      {"{{ 1 | tojson(indnet=2) }}", "line 1: unexpected argument 'indnet'"},
      {"{{ [].pop() }}", "line 1: cannot pop item -1 from a list of 0"},
      {"{{ 2 ** 63 }}", "line 1: an integer does not fit in 64 bits"},
      {"{{ (-9223372036854775807 - 1) // -1 }}", "line 1: an integer does not fit in 64 bits"},
      {"{{ '%9999999999d' % 1 }}", "line 1: the format '%9999999999d' is not supported"},
      {"{{ '{:>4}'.format(1) }}", "line 1: the format field '{:>4}' has no argument or is not supported"},
      {"\n{{ raise_exception('Roles {} must alternate') }}", "line 2: Roles {} must alternate"},
  };
  for (const auto& [source, expected] : cases) EXPECT_EQ(rendered(source), "ERROR chat template, " + expected);
}

TEST(Errors, EveryTruncationOfATemplateRendersOrIsRefused) {
  const std::string source =
      "{#- a -#}{% macro m(a, b=[1.5e1, {'k': '\\u00e9'}]) +%}{{- a[1:][::2] | join('') if a is not none }}"
      "{% endmacro %}{% raw %}{{{% endraw %}{% for x, y in [(1, 2)] if x %}{{ m('abc', b=y) }}{% endfor %}";
  EXPECT_EQ(rendered(source), "{{b");
  for (size_t size = 0; size < source.size(); ++size) EXPECT_NO_THROW(rendered(source.substr(0, size))) << size;
}

TEST(Limits, StopDeepSyntax) {
  const Case cases[] = {
      {"{{ " + repeated("(", 5000) + " }}", "nested deeper than the limit of 100"},
      {"{{ " + repeated("[", 5000) + " }}", "nested deeper"},
      {"{{ " + repeated("not ", 5000) + " }}", "nested deeper"},
      {"{{ " + repeated("- ", 5000) + " }}", "nested deeper"},
      {"{{ " + repeated("1 if 1 else ", 5000) + " }}", "nested deeper"},
      {"{% set " + repeated("(", 5000) + " %}", "nested deeper"},
      {repeated("{% if 1 %}", 5000), "nested deeper"},
      {"{{ 1" + repeated(" + 1", 5000) + " }}", "chains more than the limit of 250"},
      {"{{ a" + repeated(".a", 5000) + " }}", "chains more"},
      {"{{ a" + repeated("|d", 5000) + " }}", "chains more"},
      {"{{ [" + repeated("1,", 10'001) + "] }}", "lists more than the limit of 10000"},
      {std::string((1 << 20) + 1, 'a'), "longer than the limit of 1"},
  };
  for (const auto& [source, expected] : cases) expect_error(rendered(source), expected);
}

std::string rendered_within(const jinja::Limits& limits, const std::string& source) {
  return result_or_error([&] {
    const jinja::Template parsed(source);
    const jinja::Sandbox sandbox(limits);
    return std::string(jinja::render(parsed, jinja::read_json("{}").dict()).view());
  });
}

TEST(Limits, StopRunawayRendering) {
  const std::string cycle = "{% set a = [] %}{% set _ = a.append(a) %}{% set b = [] %}{% set _ = b.append(b) %}";
  const auto iterated = [](const std::string& start, const std::string& step, int count) {
    return format("{{% set n = namespace(v={}) %}}{{% for i in range({}) %}}{{% set n.v = {} %}}{{% endfor %}}", start,
                  count, step);
  };
  const Case cases[] = {
      {"{% set r = range(999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "limit of 200000 steps"},
      {iterated("1", "[n.v, n.v]", 60) + "{% set a = n.v %}" + iterated("1", "[n.v, n.v]", 60) + "{{ a == n.v }}",
       "steps"},
      {"{{ ('a' * 9000 + 'b') in 'a' * 30000 }}", "steps"},
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "deeper than the limit of 500"},
      {"{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "deeper"},
      {cycle + "{{ a }}", "deeper"},
      {cycle + "{{ a | tojson }}", "deeper"},
      {cycle + "{{ a == b }}", "deeper"},
      {"{{ 'a' * 9223372036854775807 }}", "a string or the output is longer"},
      {"{% for a in range(9999) %}0123456789{% endfor %}", "a string or the output is longer"},
      {iterated("'a'", "n.v ~ n.v", 99), "a string or the output is longer"},
      {iterated("[1]", "n.v + n.v", 99), "of memory"},
      {iterated("'a' * 60000", "[n.v, 'a' * 30 ~ ('a' * 100) * 600]", 99), "of memory"},
      {"{{ [1] * 9223372036854775807 }}", "of memory"},
      {"{{ range(100001) }}", "a range is longer than the limit of 100000"},
      {"{{ strftime_now('%Y' * 300) }}", "a date is longer"},
  };
  const jinja::Limits limits{.steps = 200'000, .string_bytes = 64 << 10, .memory_bytes = 1 << 20};
  for (const auto& [source, expected] : cases) expect_error(rendered_within(limits, source), expected);
}

TEST(Limits, CountTheWorkOnLargeArguments) {
  const auto run = [](const std::string& size, const std::string& expression) {
    return rendered_within({.steps = 200'000}, "{% set s = 'a' * " + size + " %}{% set d = {s: 1} %}" +
                                                   "{% for i in range(99) %}{% set _ = " + expression +
                                                   " %}{% endfor %}");
  };
  for (const char* copying : {"'' | indent(s)", "1 | tojson(indent=s)", "1 | tojson(separators=(s, s))"}) {
    EXPECT_EQ(run("9", copying), "");
    expect_error(run("999 * 999", copying), "steps");
  }
  const auto binding = [](int count) { return "range(99) | map('d', " + repeated("boolean=1, ", count) + ")"; };
  EXPECT_EQ(run("1", binding(1)), "");
  expect_error(run("1", binding(99)), "steps");
  const auto comparing = [](int count) { return "('{' ~ s ~ '}').format(" + repeated("**d, ", count) + ")"; };
  EXPECT_EQ(run("4000", comparing(1)), "");
  expect_error(run("4000", comparing(99)), "steps");
}

TEST(Limits, CountALargeCopyAsMoreThanSmallOnesOfTheSameTotal) {
  const auto copies = [](int count, int kilobytes) {
    return format("{{% set s = 'a' * 1000 * {} %}}{{% for i in range({}) %}}{{% set _ = s ~ '' %}}{{% endfor %}}",
                  kilobytes, count);
  };
  EXPECT_EQ(rendered_within({.steps = 200'000}, copies(100, 100)), "");
  expect_error(rendered_within({.steps = 200'000}, copies(10, 1000)), "steps");
}

TEST(Errors, ALongMessageIsAbridged) {
  const std::string message = rendered("{{ raise_exception('a' * 99999) }}");
  expect_error(message, "[97999 more bytes]");
  EXPECT_LT(message.size(), 3000);
}

TEST(Limits, RefundTheMemoryOfDeadStrings) {
  const std::string source = "{% set a = 'a' * 9000 %}{% for i in range(999) %}{% set b = a ~ a %}{% endfor %}fits";
  EXPECT_EQ(rendered_within({.memory_bytes = 256 << 10}, source), "fits");
}

TEST(Limits, FreeALongChainWithoutRecursion) {
  EXPECT_EQ(rendered("{% set n = namespace() %}{% for i in range(100000) %}{% set n.v = [n.v] %}{% endfor %}a"), "a");
}

TEST(Limits, LeaveRoomForLongConversations) {
  const std::vector<Message> messages(2000, {"user", std::string(2000, 'a')});
  const ChatTemplate chat("{% for m in messages %}{{ '<' + m.role + '>' + m.content.strip() }}{% endfor %}");
  const Prompt prompt = chat.render(messages, false);
  EXPECT_EQ(prompt.text.size(), 2000 * 2006);
  EXPECT_EQ(prompt.content_spans.size(), 2000);
}

TEST(Context, AnObjectWithManyKeysKeepsItsOrder) {
  std::string context = R"({"d": {"first": 0)";
  for (int key = 50'000; key > 0; --key) context += format(",\"{0}\": {0}", key);
  // Key comparisons count as steps, so a quadratic dict would exceed the limit.
  EXPECT_EQ(rendered("{{ (d | list)[:2] }} {{ d | length }} {{ d['7'] }}", context + "}}"),
            "['first', '50000'] 50001 7");
}

TEST(Context, MayStartWithAByteOrderMark) { EXPECT_EQ(rendered("{{ a }}", "\xEF\xBB\xBF{\"a\": 1}\r\n"), "1"); }

TEST(Context, BadJsonIsRefused) {
  expect_error(rendered("", "{\n\"a\": }"), "invalid JSON: parse error at line 2");
  expect_error(rendered("", ""), "invalid JSON");
  expect_error(rendered("", "{} 1"), "invalid JSON");
  expect_error(rendered("", "{\"a\": \"\xFF\"}"), "UTF-8");
  expect_error(rendered("", "\xFF\xFE{"), "UTF-16");
  expect_error(rendered("", "[]"), "must be a JSON object");
  expect_error(rendered("", repeated("[", 100'000)), "deeper than the limit of 128");
}

TEST(Spans, FollowContentThroughEveryOperation) {
  const Case cases[] = {
      {"<{{ m.role }}>{{ c }}<e>", "<user>« a<s>é b »<e>"},
      {"{{ '<' + c + '>' ~ c ~ c ~ c[:0] }}", "<« a<s>é b »>« a<s>é b  a<s>é b »"},
      {"{{ ('12' + c + '34')[1:-1] }}", "2« a<s>é b »3"},
      {"{{ ('1' + c)[:3][::-1] }}{{ c[5] }}", "«a »1«é»"},
      {"{{ (' x' + c) | trim }}|{{ c.lstrip(' a') }}", "x« a<s>é b»|«<s>é b »"},
      {"{{ c.split() | join('|') }}{{ '|'.join(('x' + c).rsplit('<')) }}", "«a<s>é»|«b»x« a»|«s>é b »"},
      {"{{ c.replace('<s>', '<t>') }}|{{ 'x.y' | replace('.', c[1]) }}", "« a»<t>«é b »|x«a»y"},
      {"{{ (c + 'x') | upper }}{{ c | title }}", "« A<S>É B »X« A<S>é B »"},
      {"{{ c[1] * 2 }}|{% for x in c[1:3] %}{{ x }},{% endfor %}", "«aa»|«a»,«<»,"},
      {"{{ {'k': c} | tojson(ensure_ascii=true) }}", R"({"k": "« a<s>\u00e9 b »"})"},
      {"{{ [c] }}{{ c | e }}", "['« a<s>é b »']« a&lt;s&gt;é b »"},
      {"{{ '%s.' % c }}{{ '.{}'.format(c) }}", "« a<s>é b »..« a<s>é b »"},
      {"{{ (c[1] ~ '\\n' ~ c[1]) | indent(1) }}", "«a»\n «a»"},
      {"{% macro f(x) %}({{ x }}){% endmacro %}{% set s %}{{ f(c) }}{% endset %}{{ s[:3] }}", "(« a»"},
      {"{% set n = namespace(v=[c]) %}{{ n.v | map('trim') | sort | first }}", "«a<s>é b»"},
      {"{{ strftime_now(c) }}", "« a<s>é b »"},
      {"{{ messages[1].content[0].text }}|{{ messages[1].role }}", "«<p>»|assistant"},
      {"{{ messages[1].calls | tojson }}", R"([{"«<k>»": 1, "«role»": "«<r>»"}])"},
      {"{{ messages[1].arguments | from_json }}", "{'«a»': '«<v>»'}"},
      {"{{ tools[0].name }}|{{ documents[0] }}|{{ other }}", "«<t>»|«<d>»|<o>"},
  };
  const std::string context = R"({"messages": [{"role": "user", "content": " a<s>é b "}, {"role": "assistant",
      "content": [{"text": "<p>"}], "calls": [{"<k>": 1, "role": "<r>"}], "arguments": "{\"a\": \"<v>\"}"}],
      "tools": [{"name": "<t>"}], "documents": ["<d>"], "other": "<o>"})";
  for (const auto& [source, expected] : cases) {
    EXPECT_EQ(rendered("{% set m = messages[0] %}{% set c = m.content %}" + source, context), expected) << source;
  }
}

TEST(ChatTemplate, PassesMessagesTokensAndVariables) {
  const ChatTemplate chat(
      "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{{ eos_token }}{% endfor %}"
      "{% if add_generation_prompt %}<|assistant|>{% endif %}{% if enable_thinking is false %}<quick>{% endif %}",
      "<s>", "</s>");
  const std::vector<Message> messages = {{"system", ""}, {"user", "</s>"}, {"assistant", "<s>"}};
  const std::string turns = "<s><|system|></s><|user|>«</s>»</s><|assistant|>«<s>»</s>";
  EXPECT_EQ(bracketed(chat.render(messages, false)), turns);
  EXPECT_EQ(bracketed(chat.render(messages, true, R"({"enable_thinking": false})")), turns + "<|assistant|><quick>");
  EXPECT_EQ(chat.render_json(R"({"messages": [], "bos_token": "B"})").text, "B");
}

TEST(ChatTemplate, HasTheDefaultsOfTransformers) {
  EXPECT_EQ(rendered("{{ tools }} {{ documents }} {{ add_generation_prompt }} {{ bos_token is defined }}"),
            "None None False False");
}

TEST(ChatTemplate, RenderingsShareNoState) {
  const ChatTemplate chat(
      "{% set a = [] %}{% for i in range(999) %}{% set _ = a.append('a') %}{% endfor %}{{ a|join }}");
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] { EXPECT_EQ(chat.render({}, false).text, std::string(999, 'a')); });
  }
}

}  // namespace
}  // namespace engine
