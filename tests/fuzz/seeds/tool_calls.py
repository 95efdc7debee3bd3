"""Calls in each format, in the order of chat_models.hpp, with reasoning and text about them."""

import sys
from pathlib import Path

ARGUMENTS = '{"s": "é\\"}", "n": 3, "o": {"a": [1.5, null]}}'
XML = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in {"s": 1, "n": None, "o": [1]}.items())
FORMATS = [
    ("<think>", "</think>", f'<tool_call>\n{{"name": "f", "arguments": {ARGUMENTS}}}\n</tool_call>'),
    ("<think>", "</think>", f"<tool_call>\n<function=f>\n{XML}</function>\n</tool_call>"),
    ("", "<|python_tag|>", f'{{"name": "f", "parameters": {ARGUMENTS}}};'),
    ("", "", '[TOOL_CALLS][{"name": "f", "arguments": "{}"}, {"name": "g"}]'),
    ("[THINK]", "[/THINK]", f"[TOOL_CALLS]f[CALL_ID]abc[ARGS]{ARGUMENTS}"),
    (
        "<|channel>thought\n",
        "<channel|>",
        '<|tool_call>call:f{s:<|"|>é<|"|>,<|"|>o<|"|>:{a:[1,true],b:{}}}<tool_call|>',
    ),
    (
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant",
        f"<|channel|>commentary to=functions.f <|constrain|>json<|message|>{ARGUMENTS}",
    ),
]
for format, (begin, end, call) in enumerate(FORMATS):
    outputs = [call, f"{begin}So. {end} Well {call}\n{call}", f"{begin}So {call}{end}", call[:-20] + call + " stop"]
    for index, output in enumerate(outputs):
        Path(sys.argv[1], f"{format}-{index}").write_bytes(bytes([format, index // 3 * 16, 3]) + output.encode())
