"""Reasoning and tool calls in each model's format, through the official clients."""

import json
import re
from dataclasses import dataclass

import pytest
from conftest import Engine
from served import TEMPLATES, ScriptedServer, events_of, tokens_of, user

SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "days": {"type": "integer", "maximum": 9},
        "options": {"type": "object", "properties": {"units": {"type": "array", "items": {"enum": ["C", "F"]}}}},
        "zip": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    },
    "required": ["city", "days"],
}
ARGUMENTS = {"city": 'Zürich "}"', "days": 3, "options": {"units": ["C", "F"]}, "zip": "8001"}
TEXT = json.dumps(ARGUMENTS, ensure_ascii=False)
FUNCTIONS = [{"name": "weather", "description": "Forecasts", "parameters": SCHEMA}, {"name": "clock"}]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
THOUGHT, RESULT, ANSWER = "Let me look.", "Snow at minus 3", "It will snow."


@dataclass
class Format:
    real_template: str
    call: str
    end: str = "</s>"
    thought: str = ""
    before_answer: str = ""
    second_call: str = ""  # of the clock
    no_thought: str = ""


FORMATS = {
    "qwen_json": Format(
        "Qwen3",
        f'<tool_call>\n{{"name": "weather", "arguments": {TEXT}}}\n</tool_call>',
        "<|im_end|>",
        f"<think>\n{THOUGHT}\n</think>\n\n",
        second_call='\n<tool_call>\n{"name": "clock", "arguments": {}}\n</tool_call>',
    ),
    "qwen_xml": Format(
        "Qwen3.5-4B",
        '<tool_call>\n<function=weather>\n<parameter=city>\nZürich "}"\n</parameter>\n'
        "<parameter=days>\n3\n</parameter>\n"
        '<parameter=options>\n{"units": ["C", "F"]}\n</parameter>\n<parameter=zip>\n8001\n</parameter>\n'
        "</function>\n</tool_call>",
        "<|im_end|>",
        f"{THOUGHT}\n</think>\n\n",
        second_call="\n<tool_call>\n<function=clock>\n</function>\n</tool_call>",
    ),
    "llama": Format("meta-llama-Llama-3.1-8B-Instruct", f'{{"name": "weather", "parameters": {TEXT}}}', "<|eot_id|>"),
    "mistral_list": Format(
        "mistralai-Mistral-Nemo-Instruct-2407", f'[TOOL_CALLS][{{"name": "weather", "arguments": {TEXT}}}]'
    ),
    "mistral_named": Format(
        "Mistral-Small-3.2-24B-Instruct-2506",
        f"[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{TEXT}",
        second_call="[TOOL_CALLS]clock[CALL_ID]f5g6h7i8j[ARGS]{}",
    ),
    "gemma": Format(
        "google-gemma-4-E2B-it",
        '<|tool_call>call:weather{city:<|"|>Zürich "}"<|"|>,days:3,options:{units:[<|"|>C<|"|>,<|"|>F<|"|>]},'
        'zip:<|"|>8001<|"|>}<tool_call|>',
        "<turn|>",
        f"<|channel>thought\n{THOUGHT}\n<channel|>",
        second_call="<|tool_call>call:clock{}<tool_call|>",
    ),
    "harmony": Format(
        "openai-gpt-oss-120b",
        f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{TEXT}",
        "<|call|>",
        f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant",
        "<|channel|>final<|message|>",
    ),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    templates = [TEMPLATES / f"{name}.jinja" for name in FORMATS]
    with ScriptedServer(Engine(tmp_path_factory.mktemp("home")), templates=templates) as running:
        yield running


@pytest.fixture(scope="module")
def real_server(tmp_path_factory, public_data):
    templates = [public_data / "templates" / f"{format.real_template}.jinja" for format in FORMATS.values()]
    with ScriptedServer(Engine(tmp_path_factory.mktemp("home")), templates=templates) as running:
        yield running


# Each of these takes a turn: it returns the reasoning, the answer and the calls, and extends the history by those and
# by a result for each call.


def chat_turn(client, model, history, streams):
    if streams:
        with client.chat.completions.stream(model=model, messages=history, extra_body={"tools": TOOLS}) as stream:
            choice = stream.get_final_completion().choices[0]
    else:
        choice = client.chat.completions.create(model=model, messages=history, tools=TOOLS).choices[0]
    calls = choice.message.tool_calls or []
    assert choice.finish_reason == ("tool_calls" if calls else "stop")
    history.append(choice.message.to_dict())
    history += [{"role": "tool", "tool_call_id": call.id, "content": RESULT} for call in calls]
    named = [(call.function.name, json.loads(call.function.arguments)) for call in calls]
    return getattr(choice.message, "reasoning_content", ""), choice.message.content or "", named


def responses_turn(client, model, history, streams):
    tools = [{"type": "function", "strict": False, "parameters": None} | function for function in FUNCTIONS]
    if streams:
        with client.responses.stream(model=model, input=history, tools=tools) as stream:
            deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
            response = stream.get_final_response()
        assert "".join(deltas) == response.output_text
    else:
        response = client.responses.create(model=model, input=history, tools=tools)
    assert response.status == "completed"
    calls = [item for item in response.output if item.type == "function_call"]
    history += [item.to_dict() for item in response.output]
    history += [{"type": "function_call_output", "call_id": call.call_id, "output": RESULT} for call in calls]
    reasoning = "".join(item.content[0].text for item in response.output if item.type == "reasoning")
    return reasoning, response.output_text, [(call.name, json.loads(call.arguments)) for call in calls]


def messages_turn(client, model, history, streams):
    tools = [{"name": each["name"], "input_schema": each.get("parameters", {"type": "object"})} for each in FUNCTIONS]
    arguments = {"model": model, "messages": history, "tools": tools, "max_tokens": 2048}
    arguments["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    if streams:
        with client.messages.stream(**arguments) as stream:
            message = stream.get_final_message()
    else:
        message = client.messages.create(**arguments)
    calls = [block for block in message.content if block.type == "tool_use"]
    assert message.stop_reason == ("tool_use" if calls else "end_turn")
    history.append({"role": "assistant", "content": [block.to_dict() for block in message.content]})
    history.append(user([{"type": "tool_result", "tool_use_id": call.id, "content": RESULT} for call in calls]))
    reasoning = "".join(block.thinking for block in message.content if block.type == "thinking")
    answer = "".join(block.text for block in message.content if block.type == "text")
    return reasoning, answer, [(call.name, call.input) for call in calls]


def round_trips(server, model, format, turn):
    with server.anthropic() if turn is messages_turn else server.openai() as client:
        for streams in (False, True):
            history = [user("Will it snow?")]
            thought = THOUGHT if format.thought else ""
            calls = [("weather", ARGUMENTS)] + [("clock", {})] * bool(format.second_call)
            server.say(format.thought + format.call + format.second_call + format.end)
            assert turn(client, model, history, streams) == (thought, "", calls)
            assert "clock" in server.prompt()

            server.say(format.thought + format.before_answer + ANSWER + format.end)
            assert turn(client, model, history, streams) == (thought, ANSWER, [])
            assert (
                server.prompt().index("Will it snow?") < server.prompt().index("8001") < server.prompt().index(RESULT)
            )


@pytest.mark.parametrize("turn", [chat_turn, responses_turn, messages_turn])
@pytest.mark.parametrize("name", FORMATS)
def test_a_tool_round_trip(server, name, turn):
    round_trips(server, name, FORMATS[name], turn)


@pytest.mark.parametrize("turn", [chat_turn, responses_turn, messages_turn])
@pytest.mark.parametrize("name", FORMATS)
def test_a_tool_round_trip_with_the_real_template(real_server, name, turn):
    round_trips(real_server, FORMATS[name].real_template, FORMATS[name], turn)


@pytest.mark.parametrize("name", ["mistral_list", "mistral_named"])
def test_mistral_takes_text_beside_a_result(real_server, name):
    call = {"type": "tool_use", "id": "one", "name": "clock", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "one", "content": RESULT}
    history = [user("Hi"), {"role": "assistant", "content": [call]}, user([result, {"type": "text", "text": "Hurry"}])]
    real_server.say("Fine.</s>")
    for messages in (history, [*history, {"role": "assistant", "content": ANSWER}, user("Thanks")]):
        real_server.json("/v1/messages", {"model": FORMATS[name].real_template, "messages": messages, "max_tokens": 9})
        assert f"{RESULT}\n\nHurry" in real_server.prompt()


def test_gpt_oss_takes_defaults_that_are_not_strings(real_server):
    properties = {
        "a": {"enum": [1, 2], "default": 2},
        "b": {"oneOf": [{"type": "null"}], "default": None},
        "c": {"enum": ["x"], "default": "x"},
        "d": {"default": 7},
        "e": True,
    }
    tools = [{"type": "function", "function": {"name": "run", "parameters": {"properties": properties}}}]
    real_server.say("Fine.</s>")
    real_server.chat(model=FORMATS["harmony"].real_template, tools=tools)
    assert re.findall(r"default: (.*),", real_server.prompt()) == ["2", "null", "x", "7"]


@pytest.mark.parametrize(
    ("levels", "efforts"),
    [
        ("'xhigh', 'low'", {"high": "xhigh", "max": "xhigh", "low": "low"}),
        ("'xhigh', 'high'", {"high": "high"}),
    ],
)
def test_a_high_effort_gets_the_name_that_the_template_knows(engine, levels, efforts):
    template = engine.home / "effort.jinja"
    template.write_text("{% if reasoning_effort in (" + levels + ") %}{{ reasoning_effort }}{% endif %}.")
    with ScriptedServer(engine, templates=[template]) as server:
        for asked, given in efforts.items():
            server.chat(reasoning_effort=asked)
            assert server.prompt() == f"{given}."


def message_of(server, model, **fields):
    return server.chat(model=model, **{"tools": TOOLS, "temperature": 0} | fields)["choices"][0]["message"]


def calls_of(message):
    functions = [call["function"] for call in message.get("tool_calls", [])]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


@pytest.mark.parametrize("name", FORMATS)
def test_a_call_that_is_malformed_or_unknown_comes_back_as_text(server, name):
    format = FORMATS[name]
    for call in (format.call[: format.call.index("8001") + 2], format.call.replace("weather", "whether")):
        server.say(format.thought + call + format.end)
        message = message_of(server, name)
        assert calls_of(message) == []
        assert message["content"].endswith(call[-40:])


@pytest.mark.parametrize("name", FORMATS)
def test_a_call_after_a_malformed_one_counts(server, name):
    format = FORMATS[name]
    between = {"llama": "<|python_tag|>", "harmony": "<|end|><|start|>assistant"}.get(name, "")
    for broken in (format.call[: format.call.index("8001") + 2], format.call.replace("weather", "whether")):
        # An open value would run on to the next call's markers.
        broken += {"qwen_xml": "</parameter></tool_call>", "gemma": '<|"|>'}.get(name, "")
        server.say(format.thought + broken + between + format.call + format.end)
        message = message_of(server, name)
        assert calls_of(message) == [("weather", ARGUMENTS)]
        assert message["content"].endswith(broken[-40:])


def test_a_call_within_an_argument_that_was_cut_does_not_count(server):
    text = "<tool_call><function=weather><parameter=city>" + FORMATS["qwen_xml"].second_call + " and"
    server.say("</think>" + text + "</s>")
    message = message_of(server, "qwen_xml", max_tokens=len(tokens_of(text)))
    assert calls_of(message) == [] and "clock" in message["content"]


@pytest.mark.parametrize("name", ["qwen_json", "qwen_xml", "mistral_named", "gemma"])
def test_a_call_within_the_reasoning_counts_if_nothing_follows(server, name):
    format = FORMATS[name]
    begin, end = (format.thought or f"[THINK]{THOUGHT}[/THINK]").split(THOUGHT)
    for ending in ("", end):
        server.say(begin + THOUGHT + format.call + format.second_call + ending + format.end)
        message = message_of(server, name)
        assert calls_of(message) == [("weather", ARGUMENTS), ("clock", {})]
        assert (message["reasoning_content"], message["content"]) == (THOUGHT, None)

    for ending, calls in ((" No." + end + format.second_call, [("clock", {})]), (end + ANSWER, [])):
        server.say(begin + THOUGHT + format.call + ending + format.end)
        message = message_of(server, name)
        assert calls_of(message) == calls and "8001" in message["reasoning_content"]


def test_a_strict_tool_is_not_called_from_the_reasoning(server):
    tools = [{"type": "function", "function": FUNCTIONS[0] | {"strict": True}}]
    server.say('<think><tool_call>{"name": "weather", "arguments": {"days": 99}}</tool_call></think></s>')
    assert calls_of(message_of(server, "qwen_json", tools=tools)) == []


@pytest.mark.parametrize("limits", [{"maxLength": 100_000}, {"minLength": 5}, {"pattern": "^if .*$"}])
def test_a_strict_string_in_xml_may_hold_a_bracket(server, limits):
    text = "if a < b </param"
    schema = {"properties": {"code": {"type": "string"} | limits}, "required": ["code"]}
    tools = [{"type": "function", "function": {"name": "run", "parameters": schema, "strict": True}}]
    server.say(
        f"</think><tool_call>\n<function=run>\n<parameter=code>\n{text}\n</parameter>\n</function>\n</tool_call></s>"
    )
    assert calls_of(message_of(server, "qwen_xml", tools=tools)) == [("run", {"code": text})]

    schema["properties"]["code"]["maxLength"] = 7
    assert calls_of(message_of(server, "qwen_xml", tools=tools, parallel_tool_calls=False)) == [
        ("run", {"code": text[:7]})
    ]


def test_a_list_in_xml_may_hold_the_closing_tag(server):
    schema = {"properties": {"lines": {"type": "array"}}}
    tools = [{"type": "function", "function": {"name": "run", "parameters": schema, "strict": True}}]
    value = '<parameter=lines>\n["</parameter>"]\n</parameter>'
    server.say(f"</think><tool_call>\n<function=run>\n{value}\n</function>\n</tool_call></s>")
    assert calls_of(message_of(server, "qwen_xml", tools=tools)) == [("run", {"lines": ["</parameter>"]})]


@pytest.mark.parametrize(("name", "key"), [("qwen_xml", "a>b"), ("gemma", "a:b"), ("gemma", " a")])
def test_a_strict_tool_with_a_key_that_the_format_cannot_hold_is_refused(server, name, key):
    function = {"name": "run", "parameters": {"properties": {key: {}}}, "strict": True}
    error = server.chat(model=name, tools=[{"type": "function", "function": function}], status=400)["error"]
    assert f"'{key}' cannot be written" in error["message"]


@pytest.mark.parametrize("name", FORMATS)
def test_output_that_is_cut_anywhere_is_answered_and_streams_as_it_reads(server, name):
    format = FORMATS[name]
    tokens = tokens_of(format.thought + format.call + format.end)
    server.say(tokens)
    for limit in range(1, len(tokens), 7):
        fields = {"model": name, "tools": TOOLS, "max_tokens": limit, "messages": [user("Hello")]}
        whole = server.chat(**fields)["choices"][0]
        chunks = events_of(server.request("/v1/chat/completions", fields | {"stream": True}).text)
        assert whole["finish_reason"] == chunks[-1]["choices"][0]["finish_reason"] == "length"
        for part in ("content", "reasoning_content"):
            streamed = "".join(chunk["choices"][0]["delta"].get(part) or "" for chunk in chunks)
            assert streamed == (whole["message"].get(part) or "")


@pytest.mark.parametrize("name", FORMATS)
def test_a_forced_call_may_be_just_what_the_model_would_write(server, name):
    format = FORMATS[name]
    server.say(format.thought + format.call + format.second_call + format.end)
    message = message_of(server, name, tool_choice="required")
    assert calls_of(message) == [("weather", ARGUMENTS)] + [("clock", {})] * bool(format.second_call)
    assert message.get("reasoning_content", "") == (THOUGHT if format.thought else "")


@pytest.mark.parametrize("name", FORMATS)
def test_a_named_tool_is_called_although_the_model_would_rather_talk(server, name):
    format = FORMATS[name]
    server.say(format.thought + format.before_answer + ANSWER + format.end)
    message = message_of(server, name, tool_choice={"type": "function", "function": {"name": "clock"}})
    assert calls_of(message) == [("clock", {})]
    assert message["content"] is None


@pytest.mark.parametrize("name", FORMATS)
def test_a_strict_tool_gets_valid_arguments_and_need_not_be_called(server, name):
    format = FORMATS[name]
    schema = {"type": "object", "properties": {"days": {"const": 7}}, "required": ["days"]}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": schema, "strict": True}}]
    server.say(format.thought + format.call + format.end)
    assert calls_of(message_of(server, name, tools=tools, parallel_tool_calls=False)) == [("weather", {"days": 7})]
    server.say(format.thought + format.before_answer + ANSWER + format.end)
    assert message_of(server, name, tools=tools)["content"] == ANSWER


@pytest.mark.parametrize("name", FORMATS)
def test_a_schema_binds_only_after_the_reasoning(server, name):
    format = FORMATS[name]
    server.say(format.thought + format.before_answer + ANSWER + format.end)
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"const": {"snow": "</think>"}}}}
    message = message_of(server, name, tools=[], response_format=wanted)
    assert json.loads(message["content"]) == {"snow": "</think>"}
    assert message.get("reasoning_content", "") == (THOUGHT if format.thought else "")


def test_markers_are_found_when_they_are_spelled_in_pieces(server):
    format = FORMATS["qwen_json"]
    server.say([*(format.thought + "One moment.\n" + format.call).encode(), *tokens_of(format.end)])
    message = message_of(server, "qwen_json")
    assert (message["reasoning_content"], message["content"]) == (THOUGHT, "One moment.")
    assert calls_of(message) == [("weather", ARGUMENTS)]


def test_text_cannot_pass_for_a_control_token(server):
    text = FORMATS["mistral_list"].call
    server.say([*text.encode(), *tokens_of("</s>")])
    assert message_of(server, "mistral_list")["content"] == text


def test_an_argument_may_hold_the_closing_marker(server):
    server.say('<tool_call>{"name": "weather", "arguments": {"city": "</tool_call>"}}</tool_call></s>')
    assert calls_of(message_of(server, "qwen_json")) == [("weather", {"city": "</tool_call>"})]


def test_json_that_is_no_call_is_llamas_answer(server):
    server.say('{"name": "weather"}</s>')
    assert message_of(server, "llama")["content"] == '{"name": "weather"}'
    server.say('<|python_tag|>{"name": "clock", "parameters": {}}</s>')
    assert calls_of(message_of(server, "llama")) == [("clock", {})]


def test_gemma_stops_where_it_awaits_the_result(server):
    server.say(FORMATS["gemma"].call + "<|tool_response>made up<turn|>")
    message = message_of(server, "gemma")
    assert (message["content"], len(message["tool_calls"])) == (None, 1)


def test_without_parallel_calls_the_first_ends_the_turn(server):
    format = FORMATS["qwen_json"]
    server.say(format.call + format.second_call + format.end)
    assert calls_of(message_of(server, "qwen_json", parallel_tool_calls=False)) == [("weather", ARGUMENTS)]


def test_tool_choice_none_hides_the_tools(server):
    server.say(FORMATS["qwen_json"].call + "</s>")
    assert calls_of(message_of(server, "qwen_json", tool_choice="none")) == []
    assert "weather" not in server.prompt()


@pytest.mark.parametrize("name", ["llama", "harmony"])
def test_parallel_calls_in_the_history_suit_a_template_that_takes_one(server, name):
    calls = [
        {"id": key, "function": {"name": "weather", "arguments": json.dumps({"city": key})}} for key in ("AA", "BB")
    ]
    results = [{"role": "tool", "tool_call_id": key, "content": key.lower() + "!"} for key in ("BB", "AA")]
    server.say("Fine.</s>")
    message_of(server, name, messages=[user("Go"), {"role": "assistant", "tool_calls": calls}, *results])
    places = [server.prompt().index(text) for text in ("AA", "aa!", "BB", "bb!")]
    assert places == sorted(places)
