"""Constrained decoding: whatever a model draws, a finished answer meets its schema."""

import itertools
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import BUILD_FOLDER, SOURCE_FOLDER, Engine
from served import ScriptedServer

SCHEMA_FILE = SOURCE_FOLDER / "tests" / "fixtures" / "schemas.json"
SCHEMAS = json.loads(SCHEMA_FILE.read_text())
DEMO = BUILD_FOLDER / "share" / "engine" / "demo.gguf"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ScriptedServer(Engine(tmp_path_factory.mktemp("home"))) as running:
        yield running


@pytest.fixture(scope="module")
def validate():
    jsonschema = pytest.importorskip("jsonschema", reason="the jsonschema package is not installed")
    validator = jsonschema.Draft202012Validator
    return lambda text, schema: validator(schema, format_checker=validator.FORMAT_CHECKER).validate(json.loads(text))


def ask(server, schema, **fields):
    wanted = {"type": "json_schema", "json_schema": {"name": "test", "schema": schema}}
    return server.chat(response_format=wanted, reasoning_effort="none", **fields)


def walk(vocabulary, *arguments):
    command = [BUILD_FOLDER / "tests" / "walk_schemas", vocabulary, SCHEMA_FILE, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_model_that_draws_at_random_meets_the_schema(server, validate, name):
    server.say([])
    bias = {ord('"'): 3, ord("\\"): 2, ord("]"): 1, ord("}"): 1}
    choices = ask(server, SCHEMAS[name], n=16, seed=0, temperature=1, min_p=0, logit_bias=bias, max_tokens=2000)[
        "choices"
    ]
    texts = [choice["message"]["content"] for choice in choices if choice["finish_reason"] == "stop"]
    assert len(set(texts)) >= 12
    for text in texts:
        validate(text, SCHEMAS[name])


def test_masks_equal_trying_every_token(validate):
    runs = walk(DEMO, 1, "--check")
    assert len(runs) == len(SCHEMAS)
    for run in runs:
        validate(run["text"], SCHEMAS[run["schema"]])


@pytest.mark.parametrize("vocabulary", ["qwen2", "llama-spm"])
def test_walks_in_a_real_vocabulary_meet_their_schemas(public_data, validate, vocabulary):
    runs = [run for run in walk(public_data / "vocab" / f"{vocabulary}.gguf", 3) if run["finished"]]
    assert len(runs) > 2.5 * len(SCHEMAS)
    for run in runs:
        validate(run["text"], SCHEMAS[run["schema"]])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("anything", '[1e-5, -0.25, {"a": {"": [true, null]}}, "\\u00e9\\ud83d\\ude00\\/\\n😀"]'),
        ("person", '{\n  "name": "Ada",\n  "age": 130,\n  "a \\"quoted\\" é": false\n}'),
        ("integers", "[-1234, 101, 7, -5, 9007199254740991]"),
        ("reals", "[1.0, 0.1000001, 999.125, 0.00000000000015, -12]"),
        ("filtered", '["a", "abc", 5, 5]'),
        ("combined", '["ada.l@example.org", "https://example.org/a?b", "2024-02-29", "é\\n", "a\\tb"]'),
        ("optional", '{"c": 3}'),
        ("linked", '{"next":' * 40 + "null" + "}" * 40),
        ("long_string", '"' + "".join(map(str, range(400))) + '"'),
    ],
    ids=lambda value: value[:12],
)
def test_a_valid_answer_is_left_alone(server, name, text):
    server.say(text + "</s>")
    assert ask(server, SCHEMAS[name], temperature=0)["choices"][0]["message"]["content"] == text


def test_the_strings_of_several_patterns_are_exactly_those_that_match_all(server):
    server.say([])
    patterns = ["^(?!a*$)(?=.?b)[ab]+$", "b$|^b"]
    schema = {"type": "string", "allOf": [{"pattern": each} for each in patterns], "minLength": 2, "maxLength": 4}
    choices = ask(server, schema, n=128, seed=0, temperature=1, min_p=0)["choices"]
    words = ("".join(letters) for size in (2, 3, 4) for letters in itertools.product("ab", repeat=size))
    matching = {word for word in words if all(re.search(each, word) for each in patterns)}
    assert {json.loads(choice["message"]["content"]) for choice in choices} == matching


def test_the_numbers_of_a_range_are_exactly_those_within_it(server):
    server.say([])
    schema = {"type": "integer", "minimum": -11, "exclusiveMaximum": 12}
    fields = {"temperature": 1, "min_p": 0, "logit_bias": {ord("-"): 2, ord("1"): 2, ord("0"): 2}}
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda seed: ask(server, schema, n=128, seed=128 * seed, **fields), range(4))
        texts = {choice["message"]["content"].strip() for reply in replies for choice in reply["choices"]}
    assert texts == set(map(str, range(-11, 12)))


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"properties": {"a": {"multipleOf": 3}}}, "schema.properties.a.multipleOf cannot be enforced"),
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"not": {}}, "the keyword not"),
        ({"if": {}, "then": {}}, "the keyword if"),
        ({"patternProperties": {}}, "patternProperties"),
        ({"format": "iri"}, "the format iri"),
        ({"pattern": "(?=a)"}, "pattern cannot be enforced: it has look-around"),
        ({"pattern": "(a)\\1"}, "pattern cannot be enforced"),
        ({"pattern": "[a"}, "pattern cannot be enforced"),
        ({"pattern": "^(?!a)b|c"}, "look-around in one of its alternatives"),
        ({"pattern": "a.{20}$", "maxLength": 30}, "pattern cannot be enforced"),
        ({"type": "string", "pattern": "^a+$", "format": "date"}, "cannot be met"),
        ({"type": "string", "pattern": "^(aa)+$", "minLength": 3, "maxLength": 3}, "cannot be met"),
        ({"oneOf": [{"type": "number"}, {"type": "integer"}]}, "oneOf cannot be enforced"),
        ({"minProperties": 2}, "minProperties"),
        ({"$ref": "other.json"}, "must point into this schema"),
        ({"$ref": "#/$defs/none"}, "points to nothing"),
        ({"$ref": "#"}, "refers to itself"),
        ({"anyOf": [{"$ref": "#"}, {"type": "null"}]}, "alternative that is itself|schemas for one value"),
        ({"allOf": [{"anyOf": [{"type": "null"}] * 10}] * 10}, "too complex"),
        ({"type": "text"}, "is not one of JSON Schema's types"),
        ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, "cannot be met"),
        ({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}, "cannot be met"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_name(server, schema, words):
    assert re.search(words, ask(server, schema, status=400)["error"]["message"])


def test_references_cannot_multiply_a_constant_without_limit(server):
    schema = {"$defs": {"long": {"const": "x" * 100_000}}, "anyOf": [{"$ref": "#/$defs/long"}] * 400}
    assert "needs over 32 MiB" in ask(server, schema, status=400, max_tokens=1)["error"]["message"]


def test_an_ambiguous_schema_does_not_stall_the_model(server, validate):
    schema = {"anyOf": [{"type": "array", "items": {"$ref": "#"}, "maxItems": count} for count in (1, 2, 3)]}
    server.say("[" * 14 + "]" * 14 + "</s>")
    validate(ask(server, schema, temperature=0)["choices"][0]["message"]["content"], schema)


def test_run_takes_a_schema_from_a_file_or_inline(engine, validate):
    schema = SCHEMAS["union"] | {"maxItems": 1, "items": SCHEMAS["lengths"]}
    (engine.home / "schema.json").write_text(json.dumps(schema))
    validate(engine("run", "demo", "-p", "Who?", "--json-schema", "schema.json", "--seed", 1).stdout, schema)
    validate(engine.json("run", "demo", "--raw", "-p", "It", "--json-schema", json.dumps(schema))["text"], schema)
    assert "multipleOf" in engine("run", "demo", "-p", "a", "--json-schema", '{"multipleOf": 2}', status=2).stderr


def test_run_keeps_reasoning_out_of_the_result(server, engine):
    server.say("<think>Hmm, well.</think>\n\nNo.</s>")
    arguments = ("run", server.folder / "qwen_json", "-p", "Hi", "--temperature", 0, "--backend", "scripted")
    arguments += ("--option", f"folder={server.folder}")
    env = {"ENGINE_PLUGIN_PATH": BUILD_FOLDER / "tests" / "scripted_plugin"}
    result = engine(*arguments, "--json-schema", '{"const": 7}', env=env)
    assert json.loads(result.stdout) == 7 and "Hmm, well." in result.stderr
    answer = engine.json(*arguments, "--stop", ".", env=env)
    assert (answer["reasoning"], answer["text"], answer["finish_reason"]) == ("Hmm, well.", "No", "stop")
