"""A Ray Serve application: replicas of `engine serve` behind one address.

    serve run engine_llm.ray_serve:build model=demo replicas=2 gpus=0

Ray places the replicas, restarts them and routes to them. All that a client sees of the API is the server's own.
"""

import asyncio
import ctypes
import json
import os
import shlex
import signal
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

try:
    import aiohttp
    from ray import serve
    from ray.exceptions import RayError
    from ray.serve.config import RequestRouterConfig
    from ray.serve.exceptions import RayServeException
    from starlette.requests import Request
    from starlette.responses import JSONResponse, Response, StreamingResponse
except ImportError as error:
    raise ImportError(f"{error}. Run: pip install 'engine-llm[ray]'") from error

from .__main__ import program
from ._affinity import conversation_key
from ._errors import bad_input

_OF_ONE_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length", "expect", "te", "upgrade"}
_ATTEMPTS = 5
_MOST_REQUESTS = 4096  # in one replica; the server's own queue turns requests away before this
_MOST_BODY_BYTES = 64 << 20
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class _Forwarded:
    method: str
    target: str
    headers: list[tuple[str, str]]
    body: bytes


class _ServerGoneError(Exception):
    """A replica's `engine serve` did not answer."""


def _passed_on(headers: Any) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _OF_ONE_HOP]


def _refusal(status: int, message: str) -> Response:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return JSONResponse({"type": "error", "error": {"type": kind, "message": message}}, status)


class Replica:
    """One `engine serve`, on a loopback port of its own. Ray shows it only its own GPUs."""

    def __init__(self, arguments: Sequence[str]) -> None:
        # A server that outlived its replica would hold the GPU. The kernel's signal comes when the thread that
        # started the child ends, so that is one which lives as long as this object.
        prctl = ctypes.CDLL(None).prctl
        self._parent = ThreadPoolExecutor(1)
        self._server = self._parent.submit(
            lambda: subprocess.Popen(
                [program(), "serve", "--json", "--host", "127.0.0.1", "--port", "0", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        ).result()
        assert self._server.stdout
        greeting = self._server.stdout.readline()
        if not greeting:
            raise RuntimeError(f"engine serve ended with status {self._server.wait()}; this replica's log says why")
        self._url: str = json.loads(greeting)["url"].rstrip("/")
        self._name = serve.get_replica_context().replica_id.unique_id
        self._stopping = False
        self._parent.submit(self._end_with_server)

    async def forward(self, request: _Forwarded) -> AsyncIterator[tuple[int, dict[str, str]] | bytes]:
        """The status with the headers, and then the body as it comes. Closing this ends the server's work on it."""
        try:
            async with aiohttp.request(
                request.method,
                self._url + request.target,
                headers=request.headers,
                data=request.body or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(),
            ) as response:
                yield response.status, {**dict(_passed_on(response.headers)), "x-engine-replica": self._name}
                async for chunk in response.content.iter_any():
                    yield chunk
        except aiohttp.ClientError as error:
            raise _ServerGoneError(f"replica {self._name}: {error}") from None

    async def check_health(self) -> None:
        async with aiohttp.request("GET", f"{self._url}/health", raise_for_status=True):
            pass

    def _end_with_server(self) -> None:
        """Ray stops routing to a dead replica at once, but to an unhealthy one only after several checks."""
        self._server.wait()
        if not self._stopping:
            os._exit(1)

    def __del__(self) -> None:
        self._stopping = True
        if server := getattr(self, "_server", None):
            server.terminate()
            server.wait()


class Gateway:
    """Names each request's conversation, which Ray's consistent hashing turns into a replica."""

    def __init__(self, replicas: Any) -> None:
        self._replicas = replicas

    async def __call__(self, request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MOST_BODY_BYTES:
                return _refusal(413, f"the request is larger than {_MOST_BODY_BYTES} bytes")
        path = request.scope["path"].removeprefix(request.scope["root_path"])
        target = "/" + path.lstrip("/") + (f"?{request.url.query}" if request.url.query else "")
        forwarded = _Forwarded(request.method, target, _passed_on(request.headers), bytes(body))
        key = request.headers.get("x-session-id") or conversation_key(forwarded.body)

        # The server keeps no state, so a request can be repeated until its answer has begun.
        for attempt in range(_ATTEMPTS):
            await asyncio.sleep(attempt * attempt * 0.1)
            answer = self._replicas.options(stream=True, session_id=key).forward.remote(forwarded)
            try:
                status, headers = await anext(answer)
            except (RayError, RayServeException) as error:
                failure = error
            else:
                return StreamingResponse(answer, status, headers)
        return _refusal(503, f"no replica answered: {str(failure).strip().splitlines()[-1]}")


def build(arguments: Mapping[str, Any]) -> Any:
    """The application. docs/library.md has its arguments."""
    known = {"model": None, "replicas": 1, "gpus": 1, "cpus": 1, "flags": ""}
    if "model" not in arguments or arguments.keys() - known.keys():
        raise bad_input(f"the application takes {', '.join(known)}, and needs the first; it got {', '.join(arguments)}")
    given: dict[str, Any] = {**known, **arguments}
    flags = shlex.split(given["flags"]) if isinstance(given["flags"], str) else map(str, given["flags"])
    count, gpus = int(given["replicas"]), float(given["gpus"])
    replicas = serve.deployment(
        Replica,
        num_replicas=count,
        max_replicas_per_node=None if gpus else 1,
        max_ongoing_requests=_MOST_REQUESTS,
        ray_actor_options={"num_gpus": gpus, "num_cpus": float(given["cpus"])},
        health_check_period_s=2,
        request_router_config=RequestRouterConfig(
            request_router_class="ray.serve.experimental.consistent_hash_router.ConsistentHashRouter",
            # Or a replica that is slow to report its queue would lose the request to one without the prefix.
            request_router_kwargs={"num_fallback_replicas": 0},
        ),
    )
    gateways = serve.deployment(
        Gateway, num_replicas=count, max_ongoing_requests=_MOST_REQUESTS, ray_actor_options={"num_cpus": 0}
    )
    return gateways.bind(replicas.bind([*flags, str(given["model"])]))
