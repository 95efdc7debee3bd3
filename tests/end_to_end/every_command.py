"""One quick, successful use of each command, for what must hold of them all."""

import json

import pytest
from conftest import SOURCE_FOLDER

MODELS = SOURCE_FOLDER / "tests" / "fixtures" / "models"
DEMO = SOURCE_FOLDER / "models" / "demo.gguf"
HELD_OUT = SOURCE_FOLDER / "models" / "held_out.txt"
CPU = ("--backend", "cpu", "--threads", 1)
CACHED = "hf:acme/model"

USES = {
    "bench": ("demo", "--prefill", 4, "--decode", 2, "--repeat", 1, *CPU),
    "conformance": ("--filter", "slice/", *CPU),
    "doctor": ("demo", *CPU),
    "embed": (MODELS / "bert", "-p", "It was a long day.", *CPU),
    "inspect": ("demo",),
    "list": (),
    "perplexity": ("demo", "-f", HELD_OUT, "--context", 8, "--chunks", 2, *CPU),
    "pull": (CACHED,),
    "rm": (CACHED,),
    "run": ("demo", "-p", "Hello", "-n", 8, "--seed", 1, "--temperature", 0.5, *CPU),
    "serve": ("demo", "--port", 0, "--parallel", 1, *CPU),
    "template": ("demo", "-f", "context.json"),
    "tokenize": ("demo", "-p", "Hello"),
}


def commands_of(engine):
    return [line.split()[0] for line in engine("--help").stdout.split("Commands:\n")[1].split("\n\n")[0].splitlines()]


def use_of(engine, command):
    """The command line, having made the files that it needs."""
    if command == "serve" and command not in commands_of(engine):
        pytest.skip("the server is not in this build")
    (engine.home / "context.json").write_text(json.dumps({"messages": [{"role": "user", "content": "Hello"}]}))
    repository = engine.home / ".cache/huggingface/hub/models--acme--model"
    for name, content in {"refs/main": "0" * 40, f"snapshots/{'0' * 40}/model-Q8_0.gguf": "GGUF"}.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_text(content)
    return (command, *USES[command])
