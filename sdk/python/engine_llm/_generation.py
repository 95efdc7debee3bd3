"""An answer as it is written."""

import asyncio
import ctypes
import threading
from collections.abc import AsyncIterator, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, Self

from . import _abi, _library

Kind = Literal["text", "reasoning", "tool_call", "end"]
_KINDS: dict[int, Kind] = {0: "text", 1: "reasoning", 2: "tool_call", 3: "end"}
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
class Event:
    kind: Kind
    text: str
    call: ToolCall | None
    finish_reason: str | None
    usage: Usage


@dataclass(frozen=True)
class Result:
    text: str
    reasoning: str
    calls: list[ToolCall]
    finish_reason: str  # stop, length, tool_calls or cancelled
    usage: Usage


def _call(address: int) -> ToolCall:
    given = _abi.ToolCall.at(address)
    return ToolCall(_abi.decode(given.id), _abi.decode(given.name), _abi.decode(given.arguments))


def _event(given: _abi.Event) -> Event:
    return Event(
        kind=_KINDS[given.kind],
        text=_abi.decode(ctypes.string_at(given.text, given.text_bytes)),
        call=_call(given.call) if given.call else None,
        finish_reason=_abi.decode(given.finish_reason) or None,
        usage=Usage(given.prompt_tokens, given.cached_tokens, given.generated_tokens),
    )


class Generation:
    """Runs from the moment that it is made. `for` and `async for` give its text; `result()` and `await` all of it.

    It is cancelled when it is dropped, when its `with` block ends, and when a wait for it is interrupted.
    """

    def __init__(self, handle: _library.Handle) -> None:
        self._handle = handle
        self._turn = threading.Lock()
        self._taken: list[Event] = []

    def cancel(self) -> None:
        """From any thread. The next event is the end."""
        _library.library().engine_generation_cancel(self._handle)

    def events(self) -> Iterator[Event]:
        """Those that have not been taken yet, up to and with the end."""
        while not self._has_ended():
            yield self._next()

    async def events_async(self) -> AsyncIterator[Event]:
        # The loop's own pool has too few threads for many streams that each wait in one.
        waiter = ThreadPoolExecutor(1, "engine_llm")
        try:
            while not self._has_ended():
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
        return bool(self._taken) and self._taken[-1].kind == "end"

    def _next(self) -> Event:
        try:
            with self._turn:
                while True:
                    address = _library.produce("engine_generation_next", self._handle, _PATIENCE_MILLISECONDS)
                    if address and (given := _abi.Event.at(address)).kind in _KINDS:
                        self._taken.append(_event(given))
                        return self._taken[-1]
        except KeyboardInterrupt:
            self.cancel()
            raise
