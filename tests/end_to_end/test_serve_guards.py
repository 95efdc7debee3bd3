"""Who may use `engine serve`, its limits, and how it behaves when clients or devices fail."""

import json
import signal
from contextlib import ExitStack, closing, suppress

import pytest
from conftest import Engine
from served import ScriptedServer, events_of, user, wait_until

CHAT = "/v1/chat/completions"
HELLO = {"messages": [user("Hello")]}
BODY = json.dumps(HELLO).encode()
HEAD = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ScriptedServer(Engine(tmp_path_factory.mktemp("home")), "--max-body-bytes", 100_000) as running:
        yield running


def read_all(connection):
    with connection.makefile("rb") as file:
        return file.read()


def exchange(server, data):
    with server.socket() as connection:
        connection.sendall(data)
        return read_all(connection)


def test_it_listens_on_loopback_and_says_when_the_port_is_taken(server, engine):
    assert server.url.startswith("http://127.0.0.1:")
    assert "Choose another --host or --port" in engine("serve", "demo", "--port", server.address[1], status=1).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("demo",), "two models would be named demo"),
        (("--host", "not an address"), "must be localhost or an IP address"),
        (("--allow-origin", "example.org"), "an origin such as"),
        (("--api-key-file", "/dev/null"), "has no API key"),
    ],
)
def test_mistakes_on_the_command_line_are_named(server, engine, flags, words):
    assert words in engine("serve", "demo", *flags, "--port", 0, status=2).stderr


def test_keys_guard_all_but_the_page_and_health(engine):
    (engine.home / "keys").write_text("# the team\nfirst\r\n\nsecond\n")
    with ScriptedServer(engine, "--api-key-file", engine.home / "keys", env={"ENGINE_API_KEY": "third"}) as server:
        for headers in ({"Authorization": "Bearer first"}, {"x-api-key": "second"}, {"Authorization": "bearer third"}):
            server.request(CHAT, HELLO, headers=headers)
        for key in ("", "firs", "firstfirst", "# the team"):
            error = server.json(CHAT, HELLO, status=401, headers={"Authorization": f"Bearer {key}"})["error"]
            assert error["code"] == "invalid_api_key"
        assert server.json("/v1/messages", HELLO, status=401)["type"] == "error"
        for path, status in {
            "/": 200,
            "/health": 200,
            "/metrics": 401,
            "/v1/backends": 401,
            "/v1/models/x": 401,
        }.items():
            server.request(path, status=status)


def test_a_foreign_host_header_is_refused(server):
    for host in ("localhost:8080", "LOCALHOST", "127.0.0.1", "[::1]:80"):
        server.request("/health", headers={"Host": host})
    for host in ("rebound.example", "127.0.0.1.example:80", "localhost.example", ""):
        assert server.json("/v1/models", status=403, headers={"Host": host})["error"]["code"] == "host_not_allowed"


def test_other_sites_are_refused_unless_configured(server, engine):
    site = {"Origin": "https://app.example"}
    assert server.request(CHAT, HELLO, status=403, headers=site).getheader("Access-Control-Allow-Origin") is None
    server.request(CHAT, HELLO, status=403, headers={"Origin": "null"})
    server.request(CHAT, HELLO, headers={"Origin": server.url})
    with ScriptedServer(engine, "--allow-origin", site["Origin"], "--allow-host", "Proxy.example") as open_server:
        asking = site | {"Access-Control-Request-Headers": "authorization"}
        preflight = open_server.request(CHAT, method="OPTIONS", status=204, headers=asking)
        assert preflight.getheader("Access-Control-Allow-Headers") == "authorization"
        stream = open_server.request(CHAT, HELLO | {"stream": True}, headers=site | {"Host": "proxy.example:443"})
        assert stream.getheader("Access-Control-Allow-Origin") == site["Origin"]
        open_server.request(CHAT, HELLO, status=403, headers={"Origin": "https://other.example"})


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"x" * 3_000_000, 413, "larger than the limit of 100000"),
        (b"[" * 50_000, 400, "nested deeper than the limit of 64"),
        (b"", 400, "is not JSON"),
        (b'{"a": "\xff"}', 400, "is not JSON"),
        (BODY + b"\0 more", 400, "is not JSON"),
        (b"[]", 400, "must be a JSON object"),
    ],
    ids=["large", "deep", "empty", "not UTF-8", "zero byte", "list"],
)
def test_a_bad_body_is_refused(server, body, status, words):
    assert words in server.json(CHAT, body, status=status)["error"]["message"]


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (HEAD + b"X: " + b"x" * 40_000 + b"\r\n\r\n", 431),
        (HEAD + b"X: y\r\n" * 10_000, 431),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + (b"2710\r\n" + b"x" * 10_000 + b"\r\n") * 11, 413),
        (HEAD + b"Content-Length: 99999999999\r\nExpect: 100-continue\r\n\r\n", 413),
        (HEAD + b"Content-Length: -1\r\n\r\n", 400),
        (HEAD + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        (b"\x16\x03\x01 hello\r\n\r\n", 400),
        (b"GET /../../x HTTP/1.0\r\nHost: localhost\r\n\r\n", 404),
        (b"GET /tokenize HTTP/1.0\r\nHost: localhost\r\n\r\n", 405),
    ],
    ids=["long header", "many headers", "chunks", "announced", "length", "two lengths", "noise", "route", "method"],
)
def test_bad_http_is_refused(server, data, status):
    assert exchange(server, data).startswith(b"HTTP/1.1 %d " % status)


def test_the_bodies_that_are_held_are_limited_and_give_their_room_back(engine):
    def status():
        with closing(server.send("/tokenize", b'{"prompt": "a"}'.ljust(5000))) as connection:
            return connection.getresponse().status

    with ScriptedServer(engine, "--max-body-bytes", 5000) as server:
        assert {status() for _ in range(40)} == {200}
        with ExitStack() as stack:
            for _ in range(16):
                stack.enter_context(server.socket()).sendall(HEAD + b"Content-Length: 5000\r\n\r\n" + b" " * 4700)
            wait_until(lambda: status() == 429)
            server.request("/health")
        wait_until(lambda: status() == 200)


def test_requests_may_be_chunked_and_sent_ahead(server):
    chunked = HEAD + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
    last = b"HEAD /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    answer = exchange(server, chunked * 2 + last)
    assert (answer.count(b"HTTP/1.1 200"), answer.count(b"Hello.")) == (3, 2) and answer.endswith(b"\r\n\r\n")


def test_a_client_that_asks_first_is_told_to_continue(server):
    with server.socket() as connection:
        connection.sendall(
            HEAD + b"Connection: close\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(BODY)
        )
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(BODY)
        assert b"Hello." in read_all(connection)


def test_slow_clients_are_cut_off(engine):
    with ScriptedServer(engine, "--client-timeout", 0.4) as server:
        assert exchange(server, b"") == b""
        assert exchange(server, HEAD + b"Content-Length: 10\r\n\r\n{").startswith(b"HTTP/1.1 408")
        with server.socket() as dribbling:
            dribbling.sendall(HEAD + b"X: ")
            dribbling.settimeout(0.05)
            answer = b""
            while not answer:
                dribbling.sendall(b"x")
                with suppress(TimeoutError):
                    answer = dribbling.recv(100)
            assert answer.startswith(b"HTTP/1.1 408")

        server.say("x")
        with closing(server.send(CHAT, HELLO | {"stream": True, "n": 32, "top_logprobs": 20})):  # and never reads
            wait_until(lambda: server.metric("requests_cancelled_total") == 1)


@pytest.mark.parametrize("streams", [False, True])
def test_a_full_queue_answers_429_and_a_disconnect_frees_its_place(engine, streams):
    with ScriptedServer(engine, "--parallel", 1, "--queue", 1) as server:
        server.say("x", "slowly")
        connections = [server.send(CHAT, HELLO | {"stream": streams}) for _ in range(2)]
        wait_until(lambda: server.metric("sequences") == 2)
        refusal = server.request("/v1/messages", HELLO, status=429)
        assert refusal.getheader("Retry-After") and json.loads(refusal.text)["error"]["type"] == "rate_limit_error"
        for connection in connections:
            connection.close()
        wait_until(lambda: server.metric("sequences") == 0 and server.has_all_pages_back())
        assert server.metric("requests_cancelled_total") == 2
        server.chat(max_tokens=1)


def refuses_connections(server):
    try:
        server.socket().close()
    except (ConnectionRefusedError, ConnectionResetError):
        return True
    return False


def test_sigterm_lets_requests_finish_and_takes_no_more(engine):
    with ScriptedServer(engine) as server, server.socket() as idle:
        server.say("x", "slowly")
        with closing(server.send(CHAT, HELLO | {"stream": True})) as connection:
            response = connection.getresponse()
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: "finishing 1 requests" in server.log.read_text())
            assert refuses_connections(server) and idle.recv(1) == b""
            server.say("done</s>")
            chunks = events_of(response.read().decode())
        assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks).endswith("done")
        assert server.process.wait() == 0


def test_draining_has_a_time_limit(engine):
    with ScriptedServer(engine, "--drain-timeout", 0.1) as server:
        server.say("x", "slowly")
        with closing(server.send(CHAT, HELLO | {"stream": True})) as connection:
            connection.getresponse()
            server.process.terminate()
            assert server.process.wait() == 0
        assert "1 requests were cut off" in server.log.read_text()


def test_logits_that_are_not_finite_fail_only_their_request(engine):
    with ScriptedServer(engine) as server:
        server.say("x", "not_finite")
        assert "not finite" in server.chat(status=500, n=2)["error"]["message"]
        server.say("Fine.</s>")
        assert server.chat()["choices"][0]["message"]["content"] == "Fine."
        server.request("/health")


def test_a_lost_device_ends_its_requests_and_turns_health_red(engine):
    with ScriptedServer(engine) as server:
        server.say("x", "slowly")
        bodies = {CHAT: HELLO, "/v1/messages": HELLO, "/v1/responses": {"input": "Hello"}}
        connections = [server.send(path, body | {"stream": True}) for path, body in bodies.items()]
        waiting = server.send(CHAT, HELLO)
        wait_until(lambda: server.metric("sequences") == 4)
        server.say("x", "lost")
        chat, message, response = (events_of(each.getresponse().read().decode())[-1] for each in connections)
        assert "fell off the bus" in chat["error"]["message"]
        assert (message["type"], response["type"], waiting.getresponse().status) == ("error", "response.failed", 503)
        assert server.json("/health", status=503) == {"status": "model_lost"}
        assert server.chat(status=503)["error"]["code"] == "model_lost"
        assert server.metric("model_up") == 0
