"""The limits of templates, schemas and requests, reached in the most costly ways that are known, within 1 GB.

With -s, each case prints the CPU time of its refusal.
"""

import json
import os
import resource
import string
from pathlib import Path

import pytest
from conftest import Engine
from served import TEMPLATES, ScriptedServer, user

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="this system cannot cap another's memory")

MEMORY = (resource.RLIMIT_AS, (10**9, 10**9))
CYCLE = "{% set a = [] %}{% set _ = a.append(a) %}"
TEMPLATE_CASES = {
    "loops": ("{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "steps"),
    "lists": ("{{ [1] * 999999999 }}", "of memory"),
    "characters": ("{{ ('a' * 4000 * 8000) | list }}", "of memory"),
    "strings": ("{% set s = 'a' * 4000 * 4000 %}{{ ([1] * 99) | map('replace', 1, s) }}", "of memory"),
    "nested maps": (CYCLE + "{% set _ = a.extend(a * 999999) %}{{ a | map(*(['map'] * 400)) }}", "of memory"),
    "arguments": (CYCLE + "{{ a | map(*(['map'] * 400 + range(99999) * 5)) }}", "of memory"),
    "sorting": ("{{ (range(99999) * 25) | sort }}", "of memory"),
}


@pytest.mark.parametrize("name", TEMPLATE_CASES)
def test_a_template_is_refused(engine, name):
    source, words = TEMPLATE_CASES[name]
    (engine.home / "chat.jinja").write_text(source)
    before = sum(os.times()[2:4])
    result = engine(
        "template", "chat.jinja", "-f", "-", input="{}", status=2, preexec_fn=lambda: resource.setrlimit(*MEMORY)
    )
    print(f"{name}: {sum(os.times()[2:4]) - before:.2f} s")
    assert words in result.stderr


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    templates = [TEMPLATES / "qwen_json.jinja", TEMPLATES / "qwen_xml.jinja"]
    with ScriptedServer(Engine(tmp_path_factory.mktemp("home")), "--threads", 1, templates=templates) as running:
        resource.prlimit(running.process.pid, *MEMORY)
        yield running


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def expect_refusal(server, name, fields, words):
    path = "/v1/responses" if "input" in fields else "/v1/chat/completions"
    body = json.dumps({"messages": [user("Hi")], "max_tokens": 99} | fields, separators=(",", ":"), ensure_ascii=False)
    before = cpu_seconds(server)
    error = server.json(path, body.encode(), status=400)["error"]
    print(f"{name}: {cpu_seconds(server) - before:.2f} s")
    assert words in error["message"]


def many_cases(schema):
    return schema | {"allOf": [{"anyOf": [True] * 130}] * 2}


def keys(count, value=0):
    return dict.fromkeys((f"{number * 7919 % 1_000_003:x}" for number in range(count)), value)


def nested(value, depth):
    return value if depth == 0 else [nested(value, depth - 1)]


def tagged(number):
    return {"type": "object", "required": [*keys(300), "z"], "properties": {"z": {"const": number}}}


# Each makes its value when it is run, since many are large.
SCHEMA_CASES = {
    "cases": (lambda: {"allOf": [{"anyOf": [{"type": "null"}] * 10}] * 10}, "20000 cases"),
    "rules": (lambda: many_cases({"type": "number", "maximum": 123456.789}), "500000 grammar rules"),
    "values": (lambda: many_cases({"enum": list(range(300_000)), "maximum": -1}), "steps"),
    "common values": (lambda: {"allOf": [{"$ref": "#/a"}] * 100, "a": {"enum": list(keys(99_000))}}, "steps"),
    "deep constant": (lambda: many_cases({"const": nested("x" * 9_000_000, 55)}), "steps"),
    "annotations": (lambda: {"anyOf": [{"$ref": "#/a"}] * 9999, "a": keys(99_000) | {"type": "null"}}, "steps"),
    "pointers": (lambda: {"anyOf": [{"$ref": "#/a/0"}] * 9999, "a": [False] * 300_000}, "steps"),
    "exclusion": (lambda: {"oneOf": [tagged(number) for number in range(128)]}, "steps"),
    "classes": (lambda: many_cases({"type": "string", "pattern": "^[" + r"\s" * 4000 + "]$"}), "steps"),
    "states": (lambda: {"pattern": "a.{20}$", "maxLength": 99}, "pattern cannot be enforced"),
    "least length": (lambda: {"pattern": "a", "minLength": 10**9}, "20000 states"),
    "counted constant": (lambda: {"const": "x" * 9_000_000, "maxLength": 10**8}, "steps"),
    "masks": (
        lambda: {
            "type": "string",
            "pattern": "^(" + "|".join(f"{letter}(.?){{2000}}" for letter in string.ascii_letters) + ")$",
        },
        "too ambiguous",
    ),
}


@pytest.mark.parametrize("name", SCHEMA_CASES)
def test_a_schema_is_refused(server, name):
    make, words = SCHEMA_CASES[name]
    server.say('"' + string.ascii_letters)
    expect_refusal(server, name, {"response_format": {"type": "json_schema", "schema": make()}}, words)


def with_calls(arguments, count):
    calls = [{"id": "1", "function": {"name": "f", "arguments": arguments}}] * count
    return {"messages": [{"role": "assistant", "tool_calls": calls}]}


def with_tools(count, parameters):
    functions = [{"name": f"f{number}", "parameters": parameters} for number in range(count)]
    return {"tools": [{"type": "function", "function": function} for function in functions]}


REQUEST_CASES = {
    "values": (lambda: {"a": [keys(99_000)] * 6}, "500000 JSON values"),
    "members": (lambda: keys(100_001), "100000 members"),
    "arguments": (lambda: with_calls('{"a":[' + "0," * 490_000 + "0]}", 16), "500000 JSON values"),
    "tools": (lambda: with_tools(50_000, None), "over 512 tools"),
    "messages": (lambda: {"messages": [user(""), {"role": "assistant"}] * 99_000}, "over 50000 messages"),
    "text": (lambda: {"messages": [user("word " * 3_300_000)]}, "prompt is too long"),
    "escapes": (lambda: {"messages": [user("\x7f" * 16_000_000)]}, "written as JSON"),
    "repeated escapes": (lambda: {"input": "Hi", "instructions": "\x7f" * 16_000_000}, "written as JSON"),
    "refused escapes": (lambda: {"functions": ["\x7f" * 16_000_000]}, "is not supported"),
    "markers": (lambda: {"messages": [user("<think>" * 2_300_000)]}, "prompt is too long"),
    "deep text": (lambda: with_tools(1, {"a": nested("x" * 16_000_000, 55)}), "prompt is too long"),
}


@pytest.mark.parametrize("name", REQUEST_CASES)
def test_a_request_is_refused(server, name):
    make, words = REQUEST_CASES[name]
    expect_refusal(server, name, make(), words)


def test_schemas_that_need_not_be_enforced_cannot_hold_up_a_model(server):
    levels = {name: {"anyOf": [{"$ref": f"#/{below}"}] * 99} for name, below in ("ab", "bc", "cd")} | {"d": {}}
    tools = with_tools(1, levels | {"properties": keys(30, {"$ref": "#/a"})})
    server.say("</think><tool_call><function=f0>" + "<parameter=0>1</parameter>" * 30 + "</function></tool_call></s>")
    message = server.chat(model="qwen_xml", **tools)["choices"][0]["message"]
    assert message["tool_calls"][0]["function"]["arguments"] == '{"0": 1}'
