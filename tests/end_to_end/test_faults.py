"""Closed pipes, full disks, too little memory and damaged models each end well, in every command."""

import json
import os
import re
import resource
import select
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD_FOLDER
from every_command import CPU, DEMO, HELD_OUT, MODELS, USES, use_of
from installation import installed_fixture  # noqa: F401
from served import PATIENCE_SECONDS, Server, user

MEBIBYTE = 1 << 20
SHORT_OF_MEMORY = r"error: [^\0]*(memory|cannot start \d+ threads)"


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        yield pipe


@pytest.mark.parametrize("command", USES)
def test_a_closed_pipe_ends_a_command_quietly(engine, closed_pipe, command):
    assert engine(*use_of(engine, command), "-q", stdout=closed_pipe).stderr == ""
    assert engine(*use_of(engine, command), "-q", "--json", stdout=closed_pipe).stderr == ""
    engine(*use_of(engine, command), "-v", stdout=closed_pipe, stderr=closed_pipe)


def test_a_closed_pipe_does_not_hide_a_verdict(installed, closed_pipe):
    installed.add("one", "one_op")
    wrong = ("--backend", "one", "--option", "op=linear", "--option", "wrong=1")
    installed("conformance", "--filter", "linear/f", *wrong, stdout=closed_pipe, status=1)
    installed("doctor", "--device", "cpu:7", stdout=closed_pipe, status=3)


@pytest.mark.parametrize("command", USES)
def test_a_full_disk_for_the_output_is_an_error(engine, command):
    with open("/dev/full", "wb") as full:
        result = engine(*use_of(engine, command), "-q", "--json", stdout=full, status=1)
    assert result.stderr == "error: cannot write to standard output: No space left on device\n"


def limit_memory(size):
    return lambda: resource.setrlimit(resource.RLIMIT_AS, (size, size))


@pytest.fixture
def least_memory(engine):
    """The least address space in which the system's loader starts the program."""
    for size in range(4 * MEBIBYTE, 64 * MEBIBYTE, MEBIBYTE):
        if engine("--version", status=None, preexec_fn=limit_memory(size)).returncode == 0:
            return size
    pytest.skip("this build does not start under a limit on address space, as one with a sanitizer does not")


@pytest.mark.parametrize("command", ["run", "embed", "perplexity", "doctor"])
def test_any_limit_on_memory_gives_the_result_or_says_that_memory_is_short(engine, least_memory, command):
    statuses = set()
    for size in [*range(least_memory, least_memory + 48 * MEBIBYTE, 3 * MEBIBYTE // 2), 2048 * MEBIBYTE]:
        result = engine(*use_of(engine, command), "--threads", 3, "-q", status=None, preexec_fn=limit_memory(size))
        is_explained = result.returncode == 1 and re.match(SHORT_OF_MEMORY, result.stderr)
        assert is_explained or (result.returncode, result.stderr) == (0, ""), (size, result)
        statuses.add(result.returncode)
    assert statuses == {0, 1}


@pytest.mark.usefixtures("least_memory")
def test_an_endless_text_is_refused_within_a_gigabyte(engine):
    result = engine("run", "demo", "-f", "/dev/zero", status=2, preexec_fn=limit_memory(10**9))
    assert "is longer than 128.0 MiB" in result.stderr


def test_a_server_that_has_too_little_memory_to_start_says_so(engine, least_memory):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    statuses = set()
    for size in [*range(least_memory, least_memory + 96 * MEBIBYTE, 3 * MEBIBYTE), 2048 * MEBIBYTE]:
        with engine.start(*use_of(engine, "serve"), "-q", preexec_fn=limit_memory(size), **streams) as server:
            if not select.select([server.stdout], [], [], PATIENCE_SECONDS)[0]:
                server.kill()
                pytest.fail(f"with {size} bytes the server neither listens nor ends")
            if server.stdout.readline():
                server.terminate()
            message = server.stderr.read()
        is_explained = server.returncode == 1 and re.match(SHORT_OF_MEMORY, message)
        assert is_explained or server.returncode == 0, (size, message)
        statuses.add(server.returncode)
    assert statuses == {0, 1}


@pytest.mark.usefixtures("least_memory")
@pytest.mark.parametrize("spare", [4 * MEBIBYTE, 24 * MEBIBYTE], ids=["to receive it", "to read it"])
def test_a_request_for_which_memory_is_short_fails_alone(engine, spare):
    with Server(engine, "demo", *CPU, env={"MALLOC_ARENA_MAX": 1}) as server:
        server.chat(max_tokens=2)
        used = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[0]) * resource.getpagesize()
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))
        body = {"messages": [user("a " * 5 * MEBIBYTE)]}
        assert "too little memory" in server.json("/v1/chat/completions", body, status=503)["error"]["message"]
        server.chat(max_tokens=2)


@pytest.mark.usefixtures("least_memory")
@pytest.mark.parametrize("manner", [{}, {"FAIL_ONCE": 1}], ids=["for good", "once"])
def test_an_allocation_that_fails_anywhere_is_no_abort(engine, manner):
    arguments = (*use_of(engine, "run"), "-q")
    expected = engine(*arguments).stdout
    env = {"LD_PRELOAD": BUILD_FOLDER / "tests/core/cli/failing_allocator.so"} | manner
    failures = 0
    for number in range(200, 16000, 211):
        result = engine(*arguments, env=env | {"FAIL_FROM": number}, status=None)
        is_explained = result.returncode == 1 and re.match(SHORT_OF_MEMORY, result.stderr)
        assert is_explained or (result.returncode, result.stdout) == (0, expected), (number, result)
        failures += result.returncode
    assert failures > 20


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.99999])
@pytest.mark.parametrize("command", ["bench", "doctor", "perplexity", "run", "serve"])
def test_a_model_that_was_cut_short_is_refused(engine, command, share):
    whole = DEMO.read_bytes()
    (engine.home / "cut.gguf").write_bytes(whole[: int(len(whole) * share)])
    message = engine(command, "cut.gguf", *use_of(engine, command)[2:], status=2).stderr
    assert "cut.gguf" in message and ("truncated" in message or "empty" in message)


def test_a_model_that_is_cut_short_while_in_use_is_an_error(engine):
    model = Path(shutil.copy(DEMO, engine.home))
    arguments = ("perplexity", model, "-f", HELD_OUT, "--against-reference", *CPU)
    with engine.start(*arguments, stderr=subprocess.PIPE, text=True) as process:
        assert " takes all " in process.stderr.readline()
        model.write_bytes(b"")
        assert "cut short" in process.stderr.read()
    assert process.returncode == 1


@pytest.mark.parametrize("command", ["bench", "perplexity", "run"])
@pytest.mark.parametrize("flags", [(), ("--json",)], ids=["text", "json"])
def test_logits_that_are_not_finite_are_an_error_in_each_command(engine, command, flags):
    whole = DEMO.read_bytes()
    count = len(whole) // 4
    (engine.home / "damaged.gguf").write_bytes(whole[: -2 * count] + struct.pack("<H", 0x7FFF) * count)
    result = engine(command, "damaged.gguf", *use_of(engine, command)[2:], *flags, status=1)
    assert "not finite" in result.stderr
    assert result.stdout == "" or (command, flags) == ("bench", ())  # whose heading comes first


@pytest.mark.parametrize("value", ["nan", "inf", "-inf"])
def test_an_embedding_that_is_not_finite_is_an_error(engine, value):
    folder = shutil.copytree(MODELS / "bert", engine.home / "bert")
    data = bytearray((folder / "model.safetensors").read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = json.loads(data[8:start])
    last_bias = tensors[max(name for name in tensors if re.search(r"\d\.output\.LayerNorm\.bias", name))]
    assert last_bias["dtype"] == "F16"
    number = struct.pack("<e", float(value))
    place = start + last_bias["data_offsets"][0]
    data[place : place + len(number)] = number
    (folder / "model.safetensors").write_bytes(data)
    result = engine("embed", folder, "-p", "Rain", *CPU, status=1)
    assert "not finite" in result.stderr and result.stdout == ""
