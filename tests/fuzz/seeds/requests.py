"""Bodies that use every field, for each route and model of targets/requests.cpp."""

import json
import sys
from pathlib import Path

SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"type": "string", "maxLength": 3}, "b": {}}}
FUNCTION = {"name": "f", "description": "d", "parameters": SCHEMA, "strict": True}
CUSTOM = {"name": "c", "format": {"type": "grammar", "syntax": "lark", "definition": "x"}}
USER = {"role": "user", "content": [{"type": "text", "text": "<think>"}]}
CALLS = [
    {"id": "1", "function": {"name": "f", "arguments": '{"a":1}'}},
    {"id": "2", "type": "custom", "custom": {"name": "c", "input": "x"}},
]
CHAT = [
    {"role": "developer", "content": "s"},
    {"role": "assistant", "reasoning_content": "r", "tool_calls": CALLS},
    {"role": "tool", "tool_call_id": "2", "content": [{"type": "image_url"}]},
    USER,
]
CHAT_TOOLS = [{"type": "function", "function": FUNCTION}, {"type": "custom", "custom": {"name": "c"}}]
ITEMS = [
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "r"}]},
    {"type": "function_call", "call_id": "1", "namespace": "n", "name": "f", "arguments": ""},
    {"type": "shell_call_output", "call_id": "1", "output": []},
    {"type": "apply_patch_call_output", "call_id": "1", "status": "failed"},
    {"type": "tool_search_output", "call_id": "1", "tools": [{"type": "custom"} | CUSTOM]},
]
GROUP = {"type": "namespace", "name": "n", "description": "d", "tools": [{"type": "function"} | FUNCTION]}
BUILT_IN = [{"type": name} for name in ("shell", "local_shell", "apply_patch", "web_search")]
ALLOWED = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "namespace", "name": "n"}]}
BLOCKS = [{"type": "thinking", "thinking": "r"}, {"type": "tool_use", "id": "1", "name": "f", "input": {}}]
RESULT = {"type": "tool_result", "tool_use_id": "1", "content": "x", "is_error": True}
MESSAGES = [USER, {"role": "assistant", "content": BLOCKS}, {"role": "user", "content": [RESULT]}]
ANTHROPIC_TOOLS = [{"name": "f", "input_schema": SCHEMA}, {"type": "bash_1", "name": "bash"}]
SAMPLING = {"temperature": 0.5, "top_k": 4, "top_p": 1, "seed": 1, "logit_bias": {"5": 1}, "stop": ["l"], "n": 2}
FORMAT = {"type": "json_schema", "schema": SCHEMA}
BODIES = [
    (0, {"messages": CHAT, "tools": CHAT_TOOLS, "tool_choice": "required", "parallel_tool_calls": False}),
    (0, {"messages": [USER], "top_logprobs": 1, "stream_options": {"include_usage": True}} | SAMPLING),
    (0, {"messages": [USER], "reasoning_effort": "high", "chat_template_kwargs": {"a": "b"}, "tools": CHAT_TOOLS}),
    (1, {"prompt": [[1, 2]], "logprobs": 1, "best_of": 1, "max_tokens": 5, "response_format": FORMAT}),
    (2, {"input": ITEMS, "instructions": "s", "tools": [GROUP], "tool_choice": ALLOWED}),
    (
        2,
        {"input": "a", "tools": [*BUILT_IN, {"type": "tool_search", "execution": "client"}], "tool_choice": "required"},
    ),
    (2, {"input": "a", "text": {"format": {"type": "json_object"}}, "include": ["message.output_text.logprobs"]}),
    (3, {"messages": MESSAGES, "tools": ANTHROPIC_TOOLS, "tool_choice": {"type": "tool", "name": "f"}}),
    (3, {"system": USER["content"], "messages": [USER, {"role": "assistant", "content": "a"}], "stop_sequences": "l"}),
    (4, {"input": ["a", [1]], "encoding_format": "base64", "dimensions": 2}),
    (5, {"query": "a", "documents": ["a", {"text": "b"}], "top_n": 1, "return_documents": True}),
]
for index, (route, body) in enumerate(BODIES):
    for model in range(7):
        says = '<think>r</think>Hello<tool_call>{"name":"c","arguments":{"x":"y"}}</tool_call>' if model == 0 else "Hi"
        fields = {"route": route, "model": model, "says": says, "stream": model % 2 == 0}
        Path(sys.argv[1], f"{index}-{model}").write_text(json.dumps(fields | body, separators=(",", ":")))
