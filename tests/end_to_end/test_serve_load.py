"""`engine serve` with more clients than it has room for. The reference ops give the same bits in any batch."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from conftest import BUILD_FOLDER, SOURCE_FOLDER
from served import Server, events_of, wait_until

CLIENTS = 256
MODELS = SOURCE_FOLDER / "tests" / "fixtures" / "models"
PATH = "/v1/completions"


def reference_server(engine, model, *flags):
    (engine.home / "plugins").mkdir(exist_ok=True)
    link = engine.home / "plugins" / "one_op.so"
    if not link.exists():
        link.symlink_to(BUILD_FOLDER / "tests" / "fake_plugins" / "one_op.so")
    return Server(engine, MODELS / model, "--backend", "one_op", *flags, env={"ENGINE_PLUGIN_PATH": link.parent})


def request_of(number):
    """Some share the beginnings of their prompts, and some are constrained."""
    draw = random.Random(number)
    prompt = [number % 3] * draw.choice([0, 20, 70]) + [draw.randrange(250) for _ in range(draw.randint(1, 60))]
    fields = {"prompt": prompt, "max_tokens": draw.randint(20, 70), "seed": number, "temperature": 1, "logprobs": 0}
    return fields | ({"response_format": {"type": "json_object"}} if number % 8 == 0 else {"ignore_eos": True})


def output_of(parts):
    choices = [part["choices"][0] for part in parts]
    logprobs = [value for choice in choices for value in choice["logprobs"]["token_logprobs"]]
    return "".join(choice["text"] for choice in choices), logprobs, choices[-1]["finish_reason"]


def storm(server, requests, seed):
    """All clients connect before any reads. Returns the outputs of those that stay, by their requests' numbers."""
    draw = random.Random(seed)
    clients = []
    for _ in range(CLIENTS):
        number, streams, leaves = draw.randrange(len(requests)), draw.random() < 0.7, draw.random() < 0.4
        connection = server.send(PATH, requests[number] | {"stream": streams})
        clients.append((number, streams, draw.choice([0, 100, 2000]) if leaves else None, connection))

    def finish(number, streams, bytes_before_leaving, connection):
        with closing(connection):
            if bytes_before_leaving is None:
                text = connection.getresponse().read().decode()
                return number, output_of(events_of(text if streams else f"data: {text}"))
            if streams and bytes_before_leaving:
                with connection.getresponse() as response:
                    response.read(bytes_before_leaving)
            return None

    with ThreadPoolExecutor(CLIENTS) as pool:
        outputs = [output for output in pool.map(lambda client: finish(*client), clients) if output]
    wait_until(lambda: server.metric("sequences") == 0 and server.has_all_pages_back())
    return outputs


@pytest.mark.parametrize("model", ["llama", "gemma3", "qwen35"])
def test_those_who_stay_get_what_they_would_get_alone(engine, model):
    requests = [request_of(number) for number in range(48)]
    with reference_server(engine, model) as server:
        expected = [output_of([server.json(PATH, request)]) for request in requests]
    assert len({text for text, _, _ in expected}) > 40

    with reference_server(engine, model, "--context", 256, "--cache-tokens", 768) as server:
        outputs = storm(server, requests, 0)
        assert server.metric("preemptions_total") > 0 and server.metric("requests_cancelled_total") > 0
    assert len(outputs) > CLIENTS / 2
    for number, output in outputs:
        assert output == expected[number]


def test_memory_stays_flat(engine):
    def resident_kib():
        return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])

    # Each request brings 32 KiB, so that keeping anything of its size would add 8 MiB a round.
    requests = [request_of(number) | {"user": "x" * 32768} for number in range(48)]
    sizes = []
    with reference_server(engine, "llama", "--context", 256, "--cache-tokens", 768) as server:
        for seed in range(6):
            preemptions = server.metric("preemptions_total")
            storm(server, requests, seed)
            assert server.metric("preemptions_total") > preemptions
            sizes.append(resident_kib())
    assert min(sizes[-2:]) < max(sizes[:3]) + 4096, sizes
