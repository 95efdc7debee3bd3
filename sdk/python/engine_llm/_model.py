"""A language model on its devices."""

import asyncio
import ctypes
import json
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NotRequired, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _abi, _arrays, _library, _settings
from ._abi import decode, encode
from ._errors import CancelledError, bad_input
from ._generation import Generation, ToolCall

Progress = Callable[[str, int, int], object]


class Message(TypedDict):
    role: str  # system, user, assistant or tool
    content: NotRequired[str | None]
    reasoning: NotRequired[str | None]
    calls: NotRequired[Sequence[ToolCall]]
    call_id: NotRequired[str]


class Tool(TypedDict):
    name: str
    description: NotRequired[str]
    parameters: NotRequired[Mapping[str, Any]]  # a JSON Schema


def _check_keys(given: Mapping[str, object], kind: type, needed: str) -> None:
    if not isinstance(given, Mapping) or needed not in given or given.keys() - kind.__annotations__.keys():
        raise bad_input(
            f"a {kind.__name__} is a dict with {needed}, and no keys but {list(kind.__annotations__)}: {given!r:.200}"
        )


def _call(given: ToolCall) -> _abi.ToolCall:
    if not isinstance(given, ToolCall):
        raise bad_input(f"a message's calls are engine_llm.ToolCall objects, not {given!r:.200}")
    return _abi.ToolCall(id=encode(given.id), name=encode(given.name), arguments=encode(given.arguments))


def _message(given: Message) -> _abi.Message:
    _check_keys(given, Message, "role")
    return _abi.Message(
        role=encode(given["role"]),
        content=encode(given.get("content") or ""),
        reasoning=encode(given.get("reasoning") or ""),
        calls=_abi.Array.of(_abi.ToolCall, [_call(call) for call in given.get("calls", ())]),
        call_id=encode(given.get("call_id", "")),
    )


def _tool(given: Tool) -> _abi.Tool:
    _check_keys(given, Tool, "name")
    return _abi.Tool(
        name=encode(given["name"]),
        description=encode(given.get("description", "")),
        parameters=encode(json.dumps(dict(given["parameters"]))) if "parameters" in given else None,
    )


def _texts(texts: Iterable[str]) -> ctypes.Array[ctypes.c_char_p]:
    if isinstance(texts, str):
        raise TypeError("expected a list of texts, not one str")
    encoded = [encode(text) for text in texts]
    return (ctypes.c_char_p * len(encoded))(*encoded)


def _token_ids(tokens: ArrayLike) -> NDArray[np.int32]:
    ids = _arrays.converted(tokens, np.int32, "the tokens")
    if ids.ndim != 1:
        raise bad_input(f"the tokens must be a list, not of shape {ids.shape}")
    return ids


def _load(name: bytes, settings: _abi.Array, progress: Progress | None) -> _library.Handle:
    failures: list[BaseException] = []

    def report(_self: int, stage: bytes, done: int, total: int) -> bool:
        try:
            if progress and not failures:
                progress(decode(stage), done, total)
        except BaseException as failure:  # it cannot pass through the library
            failures.append(failure)
        return bool(failures)

    # Python ends a daemon thread that calls back during the exit by unwinding it, which the library cannot survive.
    reporter = _abi.Progress(report=_abi.Report(report)) if progress or _library.on_main_thread() else None
    try:
        return _library.interruptibly(
            lambda: _library.Handle("engine_llm_free", "engine_llm_load", name, settings, reporter)
        )
    except KeyboardInterrupt as interrupt:
        failures.append(interrupt)  # which stops the load at its next report
        raise
    finally:
        if failures:
            raise failures[0] from None


class Model:
    """A GGUF file, a Hugging Face folder, hf:owner/repo[:quant], demo, or a configured alias. Thread-safe.

    `progress` gets a stage, how much of it is done, and its total, on another thread. If it raises, the load stops.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        progress: Progress | None = None,
        **settings: Unpack[_settings.ModelSettings],
    ) -> None:
        self._open_handle: _library.Handle | None = _load(
            _abi.encode_path(model), _settings.to_array(settings), progress
        )
        facts = _abi.LlmFacts.at(_library.library().engine_llm_facts(self._handle))
        self.name = decode(facts.name)
        self.architecture = decode(facts.architecture)
        self.task = decode(facts.task)
        self.device = decode(facts.device)
        self.context: int = facts.context
        self.vocabulary_size: int = facts.vocabulary_size
        self.has_chat_template = bool(facts.has_chat_template)

    @classmethod
    async def load_async(
        cls,
        model: str | os.PathLike[str],
        *,
        progress: Progress | None = None,
        **settings: Unpack[_settings.ModelSettings],
    ) -> Self:
        """Cancelling the task stops the load."""
        abandoned = threading.Event()

        def report(stage: str, done: int, total: int) -> None:
            if abandoned.is_set():
                raise CancelledError("cancelled", "the load was cancelled")
            if progress:
                progress(stage, done, total)

        try:
            return await asyncio.to_thread(lambda: cls(model, progress=report, **settings))
        finally:
            abandoned.set()

    def close(self) -> None:
        """The model leaves its devices once no call uses it, and its generations have ended or been dropped."""
        self._open_handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def tokenize(self, text: str, *, no_special: bool = False) -> NDArray[np.int32]:
        """`no_special` neither adds nor parses special tokens."""
        settings = _settings.to_array({"no_special": no_special})
        with _library.result(_abi.Tokens, "engine_tokenize", self._handle, encode(text), settings) as tokens:
            return _arrays.copied(tokens.ids, np.int32, (tokens.count,))

    def detokenize(self, tokens: ArrayLike) -> str:
        ids = _token_ids(tokens)
        with _library.result(_abi.Text, "engine_detokenize", self._handle, ids.ctypes.data, len(ids), None) as text:
            return decode(ctypes.string_at(text.text, text.bytes))

    def generate(self, prompt: str | ArrayLike, **settings: Unpack[_settings.GenerationSettings]) -> Generation:
        """Continues a text or a list of tokens, with no chat template."""
        if isinstance(prompt, str):
            return self._start(_abi.Request(text=encode(prompt)), settings)
        ids = _token_ids(prompt)
        return self._start(_abi.Request(tokens=ids.ctypes.data, token_count=len(ids)), settings)

    def chat(
        self,
        messages: str | Iterable[Message],
        *,
        tools: Iterable[Tool] = (),
        **settings: Unpack[_settings.GenerationSettings],
    ) -> Generation:
        """Answers a conversation, or one message of the user's."""
        conversation = [Message(role="user", content=messages)] if isinstance(messages, str) else messages
        request = _abi.Request(
            messages=_abi.Array.of(_abi.Message, [_message(message) for message in conversation]),
            tools=_abi.Array.of(_abi.Tool, [_tool(tool) for tool in tools]),
        )
        return self._start(request, settings)

    def embed(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """A row of unit length for each text."""
        given = _texts(texts)
        return self._matrix("engine_embed", given, len(given))

    def rerank(self, query: str, documents: Iterable[str]) -> NDArray[np.float32]:
        """A score for each document; higher is more relevant."""
        given = _texts(documents)
        return self._matrix("engine_rerank", encode(query), given, len(given)).ravel()

    async def embed_async(self, texts: Iterable[str]) -> NDArray[np.float32]:
        return await asyncio.to_thread(self.embed, texts)

    async def rerank_async(self, query: str, documents: Iterable[str]) -> NDArray[np.float32]:
        return await asyncio.to_thread(self.rerank, query, documents)

    @property
    def _handle(self) -> _library.Handle:
        if (handle := self._open_handle) is None:
            raise bad_input("the model is closed")
        return handle

    def _start(self, request: _abi.Request, settings: Mapping[str, object]) -> Generation:
        given = _settings.to_array(settings)
        handle = _library.Handle("engine_generation_free", "engine_generate", self._handle, request, given)
        return Generation(handle, has_logprobs=settings.get("logprobs") is not None)

    def _matrix(self, function: str, *arguments: object) -> NDArray[np.float32]:
        with _library.result(_abi.Matrix, function, self._handle, *arguments, None) as matrix:
            return _arrays.copied(matrix.data, np.float32, (matrix.rows, matrix.columns))
