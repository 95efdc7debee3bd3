"""A large body or reply for which memory is short fails alone."""

import json
import resource
from contextlib import closing
from pathlib import Path

import pytest
from served import ScriptedServer, wait_until

LARGE = "a" * 12_000_000


@pytest.fixture
def server(engine):
    # So that each large block takes address space of its own, and gives it back.
    with ScriptedServer(engine, env={"MALLOC_ARENA_MAX": 1, "MALLOC_MMAP_THRESHOLD_": 1 << 16}) as running:
        if pages_of(running) > 1 << 30:
            pytest.skip("a sanitizer does not run under a limit on address space")
        running.chat()
        yield running
        running.say("Fine.</s>")
        assert running.chat()["choices"][0]["message"]["content"] == "Fine."


def pages_of(server):
    return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[0])


def leave_little_memory(server):
    limit = pages_of(server) * resource.getpagesize() + (4 << 20)
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))


def test_a_body_that_cannot_be_held_is_refused(server):
    leave_little_memory(server)
    assert server.json("/tokenize", {"prompt": LARGE}, status=503)["error"]["code"] == "out_of_memory"


@pytest.mark.parametrize("streams", [False, True])
def test_a_reply_that_cannot_be_written_does_not_lose_the_model(server, streams):
    server.say("x", "slowly")
    with closing(server.send("/v1/responses", {"input": "Hi", "metadata": {"a": LARGE}, "stream": streams})) as client:
        wait_until(lambda: server.metric("generated_tokens_total") > 20)
        response = client.getresponse() if streams else None
        while streams and b"output_text.delta" not in response.readline():
            pass
        leave_little_memory(server)
        server.say("</s>")
        text = (response or client.getresponse()).read().decode()
    assert json.loads(text.rpartition("data: ")[2])["error"]["code"] == "out_of_memory"
