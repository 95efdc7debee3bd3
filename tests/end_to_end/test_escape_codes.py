"""Nothing that a model or a hub says can command a terminal."""

import contextlib
import json
import os
import pty
import re
import shutil
import subprocess

import pytest
from conftest import BUILD_FOLDER
from every_command import CPU, DEMO, MODELS, use_of
from mock_hub import hub_fixture  # noqa: F401
from served import TEMPLATES, tokens_of, write_model

# OSC with its bell, CSI in one character, and a return to the start of the line. As long as the demo's name.
CODES = "\x1b]\x07\x9b\rEVIL!!"
OWN_CODES = rb"\x1b\[(\d+m|K)|\r\n"


def screen_of(engine, *arguments, status=0, env=None):
    """All that a terminal is sent, which must quote the hostile text and have no control character of it."""
    screen, terminal = pty.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": terminal}
    process = engine.start(*arguments, env={"TERM": "xterm"} | (env or {}), **streams)
    os.close(terminal)
    sent = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as reader:
        while piece := reader.read(65536):
            sent += piece
            if b"Listening" in sent and process.poll() is None:
                process.terminate()
    assert process.wait() == status, sent
    redrawn = rb"\r(?=[^\r\n]*\x1b\[K)"  # a progress bar
    text = re.sub(OWN_CODES, b" ", re.sub(redrawn, b" ", sent)).decode()
    assert "EVIL" in text.replace(" ", "")  # each token of reasoning has its own colour codes
    assert not re.search("[\x00-\x08\x0a-\x1f\x7f-\x9f]", text), sent
    return text


@pytest.mark.parametrize("command", ["bench", "inspect", "perplexity", "run", "serve"])
def test_the_name_of_a_model(engine, command):
    assert len(CODES.encode()) == len("demo (a toy)")
    (engine.home / "model.gguf").write_bytes(DEMO.read_bytes().replace(b"demo (a toy)", CODES.encode()))
    screen_of(engine, command, "model.gguf", *use_of(engine, command)[2:], "-v")


@pytest.mark.parametrize("command", ["bench", "doctor", "embed", "perplexity", "run", "serve"])
def test_an_error_that_quotes_a_model(engine, command):
    folder = shutil.copytree(MODELS / "llama", engine.home / "model")
    (folder / "config.json").write_text(json.dumps({"model_type": CODES}))
    screen_of(engine, command, folder, *use_of(engine, command)[2:], status=2)


def test_the_path_of_a_model(engine):
    shutil.copy(DEMO, engine.home / f"{CODES}.gguf")
    for command in ("doctor", "inspect", "serve"):
        screen_of(engine, command, f"{CODES}.gguf", *use_of(engine, command)[2:])


def test_what_a_template_renders_or_raises(engine):
    use_of(engine, "template")
    screen_of(engine, "template", write_model(engine.home / "renders", CODES), "-f", "context.json")
    model = write_model(engine.home / "raises", f"{{{{ raise_exception('{CODES}') }}}}")
    screen_of(engine, "template", model, "-f", "context.json", status=2)
    screen_of(engine, "run", model, "-p", "Hello", *CPU, status=2)
    screen_of(engine, "doctor", model, *CPU, status=2)


@pytest.mark.parametrize("script", [f"{CODES}</s>", f"<think>{CODES}</think>Yes.</s>"], ids=["answer", "reasoning"])
@pytest.mark.parametrize("flags", [(), ("--json",)], ids=["text", "json"])
def test_what_a_model_generates(engine, script, flags):
    model = write_model(engine.home / "model", (TEMPLATES / "qwen_json.jinja").read_text())
    (engine.home / "script").write_text(" ".join(["quickly", *map(str, tokens_of(script))]))
    scripted = ("--backend", "scripted", "--option", f"folder={engine.home}")
    env = {"ENGINE_PLUGIN_PATH": BUILD_FOLDER / "tests" / "scripted_plugin"}
    screen_of(engine, "run", model, "-p", "Hello", *scripted, *flags, env=env)


def test_what_a_hub_says(engine, hub):
    hub.files = {f"{CODES}-Q4_0.gguf": b"ignored", "\x9b2JEVIL.gguf": b"fetched"}
    screen_of(engine, "pull", "hf:acme/model", "-v")
    screen_of(engine, "list")
    screen_of(engine, "pull", "hf:acme/model:Q2_K", status=2)
    hub.token, hub.refusal = "hf_secret", CODES.replace("\r", "")
    screen_of(engine, "pull", "hf:acme/model", status=2)
