"""The structs and functions of engine.h. A test holds them against the header."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char, c_char_p, c_double, c_float, c_int32, c_int64, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any, Self, TypeVar

from ._errors import Problem, bad_input

MAX_RANK = 4
NONE = 0xFFFFFFFF
Dimensions = c_int64 * MAX_RANK
Log = ctypes.CFUNCTYPE(None, c_void_p, c_int32, c_char_p)
Report = ctypes.CFUNCTYPE(c_int32, c_void_p, c_char_p, c_uint64, c_uint64)


def encode(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"expected a str, not {type(text).__name__}")
    if "\0" in text:
        raise bad_input(f"a text has a NUL character at index {text.index(chr(0))}, where C would cut it off")
    return text.encode(errors="surrogatepass")  # the library refuses a lone surrogate, and says where it is


def encode_path(path: str | os.PathLike[str]) -> bytes:
    encode(os.fspath(path))
    return os.fsencode(path)


def decode(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")


def _fields(**types: Any) -> list[tuple[str, Any]]:
    return [("size", c_uint32), *types.items()]


class Struct(ctypes.Structure):
    def __init__(self, **fields: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)

    @classmethod
    def at(cls, address: int) -> Self:
        """A copy of the library's struct, which may be shorter or longer than this one."""
        own = cls()
        ctypes.memmove(ctypes.addressof(own), address, min(c_uint32.from_address(address).value, ctypes.sizeof(own)))
        return own


AnyStruct = TypeVar("AnyStruct", bound=Struct)


class Array(ctypes.Structure):
    # Through a field of a pointer type, unlike c_void_p, ctypes keeps what it points to alive.
    _fields_ = (("data", POINTER(c_uint8)), ("count", c_uint32), ("stride", c_uint32))

    @classmethod
    def of(cls, kind: type[AnyStruct], elements: Sequence[AnyStruct]) -> Self:
        memory = (kind * len(elements))(*elements)
        return cls((c_uint8 * ctypes.sizeof(memory)).from_buffer(memory), len(elements), ctypes.sizeof(kind))

    def read(self, kind: type[AnyStruct]) -> list[AnyStruct]:
        return [kind.at(ctypes.addressof(self.data.contents) + index * self.stride) for index in range(self.count)]


class Error(Struct):
    _fields_ = _fields(vendor_code=c_int32, reason=c_char * 64, message=c_char * 1024, remedy=c_char * 512)

    def problem(self) -> Problem:
        return Problem(decode(self.reason), decode(self.message), decode(self.remedy), self.vendor_code)


class Property(Struct):
    _fields_ = _fields(name=c_char_p, value=c_char_p)


class Option(Struct):
    _fields_ = _fields(name=c_char_p, description=c_char_p)


class Library(Struct):
    _fields_ = _fields(name=c_char_p, path=c_char_p, version=c_char_p)


class Device(Struct):
    _fields_ = _fields(
        kind=c_int32,
        name=c_char_p,
        pci_address=c_char_p,
        uuid=c_uint8 * 16,
        total_bytes=c_uint64,
        free_bytes=c_uint64,
        priority=c_int32,
        flags=c_uint32,
        page_sizes=c_uint32,
        step_tokens=c_uint32,
        capabilities=Array,
        problem=c_void_p,
    )


class Backend(Struct):
    _fields_ = _fields(
        name=c_char_p,
        path=c_char_p,
        version=c_char_p,
        abi_version=c_char_p,
        problem=c_void_p,
        devices=Array,
        libraries=Array,
        options=Array,
        warnings=Array,
    )


class Survey(Struct):
    _fields_ = _fields(selected=c_char_p, backends=Array)


class Progress(Struct):
    _fields_ = _fields(self=c_void_p, report=Report)


class LlmFacts(Struct):
    _fields_ = _fields(
        context=c_uint32,
        vocabulary_size=c_uint32,
        has_chat_template=c_uint32,
        name=c_char_p,
        architecture=c_char_p,
        task=c_char_p,
        device=c_char_p,
    )


class Tokens(Struct):
    _fields_ = _fields(count=c_uint32, ids=c_void_p)


class Text(Struct):
    _fields_ = _fields(text=c_void_p, bytes=c_uint64)


class Matrix(Struct):
    _fields_ = _fields(rows=c_uint32, columns=c_uint32, data=c_void_p, tokens=c_uint64)


class Tool(Struct):
    _fields_ = _fields(name=c_char_p, description=c_char_p, parameters=c_char_p)


class ToolCall(Struct):
    _fields_ = _fields(id=c_char_p, name=c_char_p, arguments=c_char_p)


class Message(Struct):
    _fields_ = _fields(role=c_char_p, content=c_char_p, reasoning=c_char_p, calls=Array, call_id=c_char_p)


class Request(Struct):
    _fields_ = _fields(messages=Array, tools=Array, text=c_char_p, tokens=c_void_p, token_count=c_uint64)


class Logprob(Struct):
    _fields_ = _fields(token=c_int32, logprob=c_float)


class Event(Struct):
    _fields_ = _fields(
        kind=c_int32,
        text=c_void_p,
        text_bytes=c_uint64,
        call=c_void_p,
        finish_reason=c_char_p,
        prompt_tokens=c_uint64,
        cached_tokens=c_uint64,
        generated_tokens=c_uint64,
        token=c_int32,
        logprob=c_float,
        likeliest=Array,
    )


class Value(Struct):
    _fields_ = _fields(type=c_int32, axis=c_int32, rank=c_uint32, dimensions=Dimensions, constant=c_uint32)


class Constant(Struct):
    _fields_ = _fields(rank=c_uint32, dimensions=Dimensions, name=c_char_p, encoding=c_char_p)


class Attribute(Struct):
    _fields_ = _fields(kind=c_int32, name=c_char_p, integer=c_int64, real=c_double, text=c_char_p)


class Operation(Struct):
    _fields_ = _fields(
        flags=c_uint32,
        op=c_char_p,
        inputs=c_void_p,
        input_count=c_uint32,
        rank=c_uint32,
        dimensions=Dimensions,
        attributes=Array,
    )


class Buffer(Struct):
    _fields_ = _fields(data=c_void_p, bytes=c_uint64)


class Run(Struct):
    _fields_ = _fields(
        inputs=Array,
        outputs=Array,
        sequences=c_void_p,
        wanted=c_void_p,
        sequence_count=c_uint32,
        wanted_count=c_uint32,
    )


_SETTINGS = POINTER(Array)
_RESULT = POINTER(c_void_p)
_INDEX = POINTER(c_uint32)
_TEXTS = POINTER(c_char_p)

# The arguments, up to the error, of the functions that give a status.
FALLIBLE: dict[str, list[Any]] = {
    "engine_survey": [_SETTINGS, _RESULT],
    "engine_llm_load": [c_char_p, _SETTINGS, POINTER(Progress), _RESULT],
    "engine_tokenize": [c_void_p, c_char_p, _SETTINGS, _RESULT],
    "engine_detokenize": [c_void_p, c_void_p, c_uint32, _SETTINGS, _RESULT],
    "engine_embed": [c_void_p, _TEXTS, c_uint32, _SETTINGS, _RESULT],
    "engine_rerank": [c_void_p, c_char_p, _TEXTS, c_uint32, _SETTINGS, _RESULT],
    "engine_generate": [c_void_p, POINTER(Request), _SETTINGS, _RESULT],
    "engine_generation_next": [c_void_p, c_int32, _RESULT],
    "engine_graph_create": [_RESULT],
    "engine_graph_input": [c_void_p, POINTER(Value), _INDEX],
    "engine_graph_constant": [c_void_p, POINTER(Constant), c_void_p, c_uint64, _INDEX],
    "engine_graph_add": [c_void_p, POINTER(Operation), _INDEX, _INDEX],
    "engine_graph_shape": [c_void_p, c_uint32, POINTER(Value)],
    "engine_graph_compile": [c_void_p, _INDEX, c_uint32, _SETTINGS, _RESULT],
    "engine_run": [c_void_p, POINTER(Run)],
}

# The result and the arguments of the others.
INFALLIBLE: dict[str, list[Any]] = {
    "engine_api_major": [c_uint32],
    "engine_api_minor": [c_uint32],
    "engine_version": [c_char_p],
    "engine_set_log": [None, c_int32, Log, c_void_p],
    "engine_free": [None, c_void_p],
    "engine_llm_free": [None, c_void_p],
    "engine_llm_facts": [c_void_p, c_void_p],
    "engine_generation_cancel": [None, c_void_p],
    "engine_generation_free": [None, c_void_p],
    "engine_graph_free": [None, c_void_p],
    "engine_runner_free": [None, c_void_p],
    "engine_runner_device": [c_char_p, c_void_p],
}
