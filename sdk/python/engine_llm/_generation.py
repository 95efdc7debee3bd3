"""An answer as it is written."""

import asyncio
import ctypes
import threading
from collections.abc import AsyncIterator, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, Self

from . import _abi, _library

Kind = Literal["text", "reasoning", "tool_call", "end", "token"]
_KINDS: dict[int, Kind] = {0: "text", 1: "reasoning", 2: "tool_call", 3: "end", 4: "token"}
_PATIENCE_MILLISECONDS = 100  # Python handles Ctrl-C only between calls


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # a JSON object


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int


@dataclass(frozen=True)
class Logprobs:
    """Of one token, and by their ids of the likeliest in its place. They are from before penalties and temperature."""

    chosen: float
    likeliest: dict[int, float]


@dataclass(frozen=True)
class Event:
    """A later version may add kinds."""

    kind: Kind
    text: str
    call: ToolCall | None
    finish_reason: str | None
    usage: Usage
    token: int | None
    logprobs: Logprobs | None  # of the token, with the setting of that name


@dataclass(frozen=True)
class Result:
    text: str
    reasoning: str
    calls: list[ToolCall]
    finish_reason: str  # stop, length, tool_calls or cancelled
    usage: Usage
    tokens: list[int]  # all that were generated: reasoning, calls and an end token too
    logprobs: list[Logprobs]  # for each of them, with the setting of that name


def _call(address: int) -> ToolCall:
    given = _abi.ToolCall.at(address)
    return ToolCall(_abi.decode(given.id), _abi.decode(given.name), _abi.decode(given.arguments))


def _logprobs(given: _abi.Event) -> Logprobs:
    return Logprobs(given.logprob, {each.token: each.logprob for each in given.likeliest.read(_abi.Logprob)})


def _event(given: _abi.Event, has_logprobs: bool) -> Event:
    kind = _KINDS[given.kind]
    return Event(
        kind=kind,
        text=_abi.decode(ctypes.string_at(given.text, given.text_bytes)),
        call=_call(given.call) if given.call else None,
        finish_reason=_abi.decode(given.finish_reason) or None,
        usage=Usage(given.prompt_tokens, given.cached_tokens, given.generated_tokens),
        token=given.token if kind == "token" else None,
        logprobs=_logprobs(given) if kind == "token" and has_logprobs else None,
    )


class Generation:
    """Runs from the moment that it is made. `for` and `async for` give its text; `result()` and `await` all of it.

    It is cancelled when it is dropped, when its `with` block ends, and when a wait for it is interrupted.
    """

    def __init__(self, handle: _library.Handle, *, has_logprobs: bool) -> None:
        self._handle: _library.Handle | None = handle  # until the end, so that it keeps the model no longer
        self._has_logprobs = has_logprobs
        self._turn = threading.Lock()
        self._taken: list[Event] = []

    def cancel(self) -> None:
        """From any thread. The next event is the end."""
        if (handle := self._handle) and not handle.is_inherited:
            _library.library().engine_generation_cancel(handle)

    def events(self) -> Iterator[Event]:
        """Those that have not been taken yet, up to and with the end."""
        while not self._has_ended():
            yield self._next()

    async def events_async(self) -> AsyncIterator[Event]:
        # The loop's own pool has too few threads for many streams that each wait in one.
        waiter = ThreadPoolExecutor(1, "engine_llm")
        try:
            while not self._has_ended():
                if event := self._next_if_ready():
                    yield event
                else:
                    yield await asyncio.wrap_future(waiter.submit(self._next))
        except asyncio.CancelledError:
            self.cancel()
            raise
        finally:
            waiter.shutdown(wait=False)

    def result(self) -> Result:
        """Waits for the end. It includes what has been taken already."""
        while not self._has_ended():
            self._next()
        end = self._taken[-1]
        return Result(
            text="".join(event.text for event in self._taken if event.kind == "text"),
            reasoning="".join(event.text for event in self._taken if event.kind == "reasoning"),
            calls=[event.call for event in self._taken if event.call],
            finish_reason=end.finish_reason or "",
            usage=end.usage,
            tokens=[event.token for event in self._taken if event.token is not None],
            logprobs=[event.logprobs for event in self._taken if event.logprobs],
        )

    def __iter__(self) -> Iterator[str]:
        return (event.text for event in self.events() if event.kind == "text")

    def __aiter__(self) -> AsyncIterator[str]:
        return (event.text async for event in self.events_async() if event.kind == "text")

    def __await__(self) -> Generator[Any, None, Result]:
        async def finish() -> Result:
            async for _ in self.events_async():
                pass
            return self.result()

        return finish().__await__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def _has_ended(self) -> bool:
        return self._handle is None

    def _next(self) -> Event:
        try:
            with self._turn:
                while not (event := self._take(_PATIENCE_MILLISECONDS)):
                    pass
                return event
        except KeyboardInterrupt:
            self.cancel()
            raise

    def _next_if_ready(self) -> Event | None:
        if not self._turn.acquire(blocking=False):
            return None
        try:
            return self._take(0)
        finally:
            self._turn.release()

    def _take(self, milliseconds: int) -> Event | None:
        """The caller has the turn."""
        if self._has_ended():
            return self._taken[-1]
        address = _library.produce("engine_generation_next", self._handle, milliseconds)
        if not address or (given := _abi.Event.at(address)).kind not in _KINDS:
            return None
        self._taken.append(event := _event(given, self._has_logprobs))
        if event.kind == "end":
            self._handle = None
        return event
