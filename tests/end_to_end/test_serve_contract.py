"""The routes, fields and metrics of version 1.0, on which clients rely. A later 1.x may only add to them.

Each line of fixtures/server_replies.txt names a request, and has the shape of its reply or of one of its events.
"""

import json
import re

import pytest
from conftest import SOURCE_FOLDER, Engine
from served import ScriptedServer, Server, events_of, user

FIXTURES = SOURCE_FOLDER / "tests" / "fixtures"
LITERAL = {"type", "object", "role", "status", "code", "finish_reason", "stop_reason", "task"}
KINDS = {str: "string", bool: "boolean", int: "number", float: "number"}

HELLO = {"messages": [user("Hello")]}
GENERATING = {
    "/v1/chat/completions": HELLO | {"tools": [{"type": "function", "function": {"name": "f"}}], "top_logprobs": 1},
    "/v1/completions": {"prompt": "Hello", "max_tokens": 2, "logprobs": 0},
    "/v1/responses": {"input": "Hello", "tools": [{"type": "function", "name": "f"}]},
    "/v1/messages": HELLO | {"tools": [{"name": "f"}], "thinking": {"type": "adaptive"}},
}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
OF_CHAT_MODELS = {
    **{path: (path, body, 200) for path, body in GENERATING.items()},
    **{f"{path} streamed": (path, body | STREAM, 200) for path, body in GENERATING.items()},
    "/v1/messages/count_tokens": ("/v1/messages/count_tokens", HELLO, 200),
    "/tokenize": ("/tokenize", {"prompt": "Hello"}, 200),
    "/v1/models": ("/v1/models", None, 200),
    "/v1/models/NAME": ("/v1/models/qwen_json", None, 200),
    "/health": ("/health", None, 200),
    "an error of OpenAI's": ("/v1/completions", {"prompt": "x" * 9000}, 400),
    "an error of Anthropic's": ("/v1/messages", {}, 400),
}
OF_OTHER_MODELS = {
    "/v1/embeddings": ("/v1/embeddings", {"input": "rain"}, 200),
    "/v1/rerank": ("/v1/rerank", {"query": "a", "documents": ["b"], "return_documents": True}, 200),
}
REQUESTS = OF_CHAT_MODELS | OF_OTHER_MODELS

SETTINGS = """model stream temperature top_p top_k min_p repetition_penalty frequency_penalty presence_penalty seed
    logit_bias stop stop_sequences max_tokens max_completion_tokens max_output_tokens ignore_eos """
CHAT = SETTINGS + "chat_template_kwargs tools tool_choice "
FIELDS = {
    "/v1/chat/completions": CHAT
    + """messages n logprobs top_logprobs response_format stream_options parallel_tool_calls reasoning_effort
    continue_final_message""",
    "/v1/completions": SETTINGS + "prompt n logprobs response_format stream_options",
    "/v1/responses": CHAT + "input instructions parallel_tool_calls reasoning text",
    "/v1/messages": CHAT + "messages system thinking output_config output_format",
    "/tokenize": "model prompt content messages add_special_tokens parse_special_tokens",
    "/v1/embeddings": "model input encoding_format dimensions",
    "/v1/rerank": "model query documents top_n return_documents",
}
METRICS = """model_up sequences sequences_running sequences_waiting cache_pages cache_pages_free cache_pages_reusable
    state_slots state_slots_free preemptions_total requests_cancelled_total prompt_tokens_total
    prompt_tokens_cached_total generated_tokens_total http_responses_total first_token_seconds"""


@pytest.fixture(scope="module")
def chat_server(tmp_path_factory):
    with ScriptedServer(Engine(tmp_path_factory.mktemp("home"))) as running:
        running.say('<think>Hm</think>So<tool_call>{"name": "f"}</tool_call></s>')
        yield running


@pytest.fixture(scope="module")
def other_server(tmp_path_factory):
    models = [FIXTURES / "models" / name for name in ("bert", "bert_reranker")]
    with Server(Engine(tmp_path_factory.mktemp("home")), *models, "--backend", "cpu", "--threads", 1) as running:
        yield running


def server_for(request, name):
    return request.getfixturevalue("other_server" if name in OF_OTHER_MODELS else "chat_server")


def distinct(values):
    return list({json.dumps(value): value for value in values}.values())


def shape_of(value, key=""):
    if isinstance(value, dict):
        return {name: shape_of(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return distinct(map(shape_of, value))
    return value if value is None or key in LITERAL else KINDS[type(value)]


def shapes_of_reply(server, name):
    path, body, status = REQUESTS[name]
    text = server.request(path, body, status).text
    return distinct(map(shape_of, events_of(text) if name.endswith("streamed") else [json.loads(text)]))


@pytest.mark.parametrize("name", REQUESTS)
def test_a_reply_has_the_fields_that_it_had(request, name):
    lines = (line.partition(": ") for line in (FIXTURES / "server_replies.txt").read_text().splitlines())
    expected = [json.loads(shape) for label, _, shape in lines if label == name]
    assert shapes_of_reply(server_for(request, name), name) == expected


@pytest.mark.parametrize("path", FIELDS)
def test_each_field_of_a_request_is_still_read(request, path):
    """A field that the server did not know would be ignored, whatever it held."""
    for field in FIELDS[path].split():
        error = server_for(request, path).json(path, REQUESTS[path][1] | {field: [[[]]]}, status=400)["error"]
        assert error["message"].startswith(field)


def test_the_metrics_keep_their_names(chat_server):
    names = re.findall(r"^# TYPE engine_(\w+)", chat_server.request("/metrics").text, re.MULTILINE)
    assert sorted(names) == sorted(METRICS.split())


def test_the_page_and_the_backends_keep_their_places(chat_server):
    assert chat_server.request("/").getheader("Content-Type").startswith("text/html")
    assert {"selected", "plugins"} <= set(chat_server.json("/v1/backends"))
