"""What coding agents send beside functions: free-form, grouped and built-in tools, and pictures in results."""

import json

import pytest
from conftest import Engine
from served import TEMPLATES, ScriptedServer, user

PATCH = '*** Begin Patch\n*** Add File: a.txt\n+if a < "b"\n*** End Patch'
GRAMMAR = {"syntax": "lark", "definition": "start: begin hunk+ end"}
FIND = {"type": "function", "name": "find", "parameters": {"type": "object"}, "strict": False}
NOTES = {"type": "namespace", "name": "mcp__notes", "description": "Keeps notes", "tools": [FIND]}
RESULT = "All is well"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    templates = [TEMPLATES / "qwen_json.jinja", TEMPLATES / "qwen_xml.jinja"]
    with ScriptedServer(Engine(tmp_path_factory.mktemp("home")), templates=templates) as running:
        yield running


def say_call(server, name, arguments):
    server.say(f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call></s>")


def respond(server, model="qwen_json", **fields):
    """The last item, which must be the same streamed and whole, and the events."""
    fields = {"model": model, "input": "Go", "temperature": 0} | fields
    with server.openai() as client:
        item = client.responses.create(**fields).output[-1].to_dict()
        events = list(client.responses.create(**fields, stream=True))
    assert events[-2].item.to_dict() | {"id": item["id"], "call_id": item["call_id"]} == item
    return item, events


def prompt_after(server, items, tools):
    server.say("Done.</s>")
    server.json("/v1/responses", {"model": "qwen_json", "input": [user("Go"), *items], "tools": tools})
    return server.prompt()


def test_a_custom_tool_gets_its_text(server):
    tools = [{"type": "custom", "name": "patch", "format": {"type": "grammar"} | GRAMMAR}, {"type": "web_search"}]
    server.say(
        f"</think><tool_call><function=patch><parameter=input>\n{PATCH}\n</parameter></function></tool_call></s>"
    )
    item, events = respond(server, "qwen_xml", tools=tools)
    assert (item["type"], item["name"], item["input"]) == ("custom_tool_call", "patch", PATCH)
    assert [event.delta for event in events if event.type == "response.custom_tool_call_input.delta"] == [PATCH]
    assert GRAMMAR["definition"] in server.prompt() and "web_search" not in server.prompt()

    result = {"type": "custom_tool_call_output", "call_id": item["call_id"], "output": RESULT}
    prompt = prompt_after(server, [item, result], tools)
    assert prompt.index(json.dumps({"input": PATCH})) < prompt.index(RESULT)


@pytest.mark.parametrize(("arguments", "text"), [({"diff": "a"}, "a"), ({"input": "a", "b": 1}, "a"), ({}, "{}")])
def test_a_custom_tool_gets_what_there_is_of_other_arguments(server, arguments, text):
    say_call(server, "patch", arguments)
    assert respond(server, tools=[{"type": "custom", "name": "patch"}])[0]["input"] == text


def test_a_chat_can_force_a_custom_tool(server):
    tool = {"type": "custom", "custom": {"name": "patch", "format": {"type": "grammar", "grammar": GRAMMAR}}}
    fields = {"model": "qwen_json", "tools": [tool], "temperature": 0, "messages": [user("Go")]}
    say_call(server, "patch", {"input": PATCH})
    with server.openai() as client:
        choice = {"type": "custom", "custom": {"name": "patch"}}
        message = client.chat.completions.create(**fields, tool_choice=choice).choices[0].message
        (call,) = message.tool_calls
        assert (call.type, call.custom.name, call.custom.input) == ("custom", "patch", PATCH)
        fields["messages"] += [message, {"role": "tool", "tool_call_id": call.id, "content": RESULT}]
        client.chat.completions.create(**fields)
    assert server.prompt().index(json.dumps({"input": PATCH})) < server.prompt().index(RESULT)


def test_a_namespace_keeps_its_tools_apart(server):
    say_call(server, "mcp__notes__find", {"word": "a"})
    item, _ = respond(server, tools=[FIND, NOTES])
    assert (item["namespace"], item["name"], json.loads(item["arguments"])) == ("mcp__notes", "find", {"word": "a"})
    assert "Keeps notes" in server.prompt()
    assert prompt_after(server, [item], [FIND, NOTES]).count("mcp__notes__find") == 2
    say_call(server, "find", {})
    assert "namespace" not in respond(server, tools=[FIND, NOTES])[0]


def test_the_default_namespace_adds_nothing_to_a_name(server):
    offer = {"type": "additional_tools", "role": "developer", "tools": [NOTES | {"name": "functions"}]}
    say_call(server, "find", {})
    item, _ = respond(server, input=[offer, user("Go")])
    assert (item["namespace"], item["name"]) == ("functions", "find")
    assert prompt_after(server, [offer, item], []).count('"name": "find"') == 2


def test_a_message_from_another_agent_is_a_users(server):
    parts = [{"type": "input_text", "text": "New task:"}, {"type": "encrypted_content", "encrypted_content": "Say hi"}]
    message = {"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": parts}
    assert "user:New task:\nSay hi<|im_end|>" in prompt_after(server, [{"role": "assistant"}, message], [])


def test_a_result_names_the_tools_that_it_refers_to(server):
    call = {"type": "tool_use", "id": "a", "name": "search", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "tool_reference", "tool_name": "find"}]}
    fields = {"model": "qwen_json", "tools": [{"name": "search"}, {"name": "find", "defer_loading": True}]}
    fields["messages"] = [user("Go"), {"role": "assistant", "content": [call]}, user([result])]
    say_call(server, "find", {})
    assert server.json("/v1/messages", fields)["content"][0]["name"] == "find"
    assert "tool:Now among your tools: find<|im_end|>" in server.prompt()


def test_the_tools_that_a_search_finds_can_be_called(server):
    tools = [{"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}]
    say_call(server, "tool_search", {"query": "notes"})
    item, _ = respond(server, tools=tools)
    assert (item["type"], item["execution"], item["arguments"]) == ("tool_search_call", "client", {"query": "notes"})
    found = {"type": "tool_search_output", "call_id": item["call_id"], "tools": [NOTES]}
    say_call(server, "mcp__notes__find", {})
    assert respond(server, tools=tools, input=[user("Go"), item, found, item, found])[0]["namespace"] == "mcp__notes"


@pytest.mark.parametrize(
    ("tool", "member", "arguments", "result"),
    [
        ("shell", "action", {"commands": ["ls"]}, {"output": [{"stdout": RESULT, "stderr": ""}]}),
        ("local_shell", "action", {"type": "exec", "command": ["ls"], "env": {}}, {"output": RESULT}),
        ("apply_patch", "operation", {"type": "create_file", "path": "a", "diff": "+a"}, {"output": RESULT}),
    ],
)
def test_a_built_in_tool_that_the_client_runs(server, tool, member, arguments, result):
    say_call(server, tool, arguments)
    item, _ = respond(server, tools=[{"type": tool}])
    assert (item["type"], item[member]) == (f"{tool}_call", arguments)
    result |= {"type": f"{tool}_call_output", "call_id": item["call_id"], "status": "completed"}
    prompt = prompt_after(server, [item, result], [{"type": tool}])
    assert prompt.index(json.dumps(item[member])) < prompt.index(RESULT)


def test_anthropics_own_tools_are_described_and_a_picture_in_a_result_is_noted(server):
    tools = [{"type": "bash_20250124", "name": "bash"}, {"type": "web_search_20250305", "name": "web_search"}]
    fields = {"model": "qwen_json", "tools": tools, "max_tokens": 99, "messages": [user("Go")]}
    say_call(server, "bash", {"command": "ls"})
    with server.anthropic() as client:
        (call,) = client.messages.create(**fields).content
        assert (call.name, call.input) == ("bash", {"command": "ls"})
        assert '"restart"' in server.prompt() and "web_search" not in server.prompt()
        result = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "image", "source": {}}]}
        fields["messages"] += [{"role": "assistant", "content": [call]}, user([result])]
        client.messages.create(**fields)
    assert "A part of type image is left out" in server.prompt()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "this server cannot run"),
        ({"tools": [FIND], "tool_choice": {"type": "custom", "name": "patch"}}, "not among the tools"),
        ({"tools": [NOTES, FIND | {"name": "mcp__notes__find"}]}, "two tools are named"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input[0] is of type 'item_reference'"),
    ],
)
def test_what_cannot_be_done_is_refused(server, fields, words):
    assert words in server.json("/v1/responses", {"input": "Go"} | fields, status=400)["error"]["message"]
