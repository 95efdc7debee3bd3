"""The Ray Serve application on two nodes. scripts/check-ray runs these tests, in order, in namespaces of its own."""

import os
import re
import shlex
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import openai
import pytest
from ray.cluster_utils import Cluster

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "library.md"
PATIENCE_SECONDS = 600
AGENTS = ("metrics_agent", "metrics_export", "dashboard_agent_listen", "runtime_env_agent")
TOPICS = [
    f"Tell me of visit number {number}, and of all who came to the house on that day. " * 3 for number in range(16)
]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(1)


def servers():
    """The process of each `engine serve`, with that of its replica. The namespace holds only ours."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (folder / "cmdline").read_text().split("\0")
            if words[0].endswith("/engine") and words[1] == "serve":
                found[int(folder.name)] = int(re.search(r"PPid:\s+(\d+)", (folder / "status").read_text())[1])
    return found


@pytest.fixture(scope="module")
def cluster():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "use scripts/check-ray"
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0" and os.getppid() == 1
    nodes = Cluster()
    for first_port in (7000, 7100):
        # Ray gives an agent that picks its own port only seconds to do so, which a busy machine misses.
        ports = {f"{name}_port": first_port + index for index, name in enumerate(AGENTS)}
        lean = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
        nodes.add_node(num_cpus=1, num_gpus=0, object_store_memory=100 << 20, **ports, **lean)
    yield nodes
    nodes.shutdown()


@pytest.fixture(scope="module")
def client(cluster):
    command = shlex.split(re.search(r"^serve run .*", MANUAL.read_text(), re.MULTILINE)[0])
    deploy = [*command, "flags=--threads 1", "--non-blocking", "--address", cluster.address]
    subprocess.run(deploy, check=True, timeout=PATIENCE_SECONDS)
    with openai.OpenAI(base_url="http://127.0.0.1:8000/v1", api_key="none", max_retries=0, timeout=120) as client:
        yield client


def ask(client, messages, **options):
    """The replica and its answer."""
    create = client.chat.completions.with_raw_response.create
    response = create(model="demo", messages=messages, max_tokens=8, temperature=0, **options)
    return response.headers["x-engine-replica"], response.parse()


def user(text):
    return {"role": "user", "content": text}


def answering(client):
    return {ask(client, [user(topic)])[0] for topic in TOPICS}


def test_both_replicas_answer_and_keep_their_conversations(client):
    replicas = set()
    for topic in TOPICS:
        replica, first = ask(client, [user(topic)])
        said = {"role": "assistant", "content": first.choices[0].message.content}
        again, second = ask(client, [user(topic), said, user("And then?")])
        assert said["content"] and again == replica
        assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens - 1
        replicas.add(replica)
    assert len(replicas) == len(servers()) == 2


def test_streams_and_errors_are_the_servers_own(client):
    stream = client.completions.create(model="demo", prompt="Mr. Darcy was", max_tokens=8, temperature=0, stream=True)
    assert "".join(chunk.choices[0].text for chunk in stream if chunk.choices) == " not in the least objection"
    assert [model.id for model in client.models.list()] == ["demo"]
    with pytest.raises(openai.BadRequestError, match="temperature"):
        client.completions.create(model="demo", prompt="It", temperature=-1)
    with pytest.raises(openai.PermissionDeniedError, match="allow-host"):
        client.models.list(extra_headers={"Host": "example.org"})


@pytest.mark.parametrize("victim", ["server", "replica"])
def test_service_goes_on_when_one_is_killed_and_it_is_replaced(client, victim):
    before = answering(client)
    server, replica = min(servers().items())
    os.kill(server if victim == "server" else replica, signal.SIGKILL)
    assert len(answering(client) & before) == 1
    wait_until(lambda: len(answering(client)) == 2)
    assert server not in servers() and len(servers()) == 2


def test_service_goes_on_when_a_node_is_lost(client, cluster):
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    wait_until(lambda: len(servers()) == 1)
    assert len(answering(client)) == 1
