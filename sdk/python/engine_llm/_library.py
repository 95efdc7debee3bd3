"""Finding libengine, and calling it."""

import atexit
import ctypes
import functools
import logging
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import _abi
from ._errors import LibraryError, error_for

API_MAJOR = 1
API_MINOR = 0  # the oldest that has all that this package calls
FILE_NAME = f"libengine.so.{API_MAJOR}"
BUNDLE = Path(__file__).parent / "native"

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)


def _log(_self: int, level: int, message: bytes) -> None:
    logging.getLogger("engine_llm").log(_LEVELS[min(level, len(_LEVELS) - 1)], "%s", _abi.decode(message))


_LOG = _abi.Log(_log)


def library_path() -> str:
    """ENGINE_LIBRARY, or else the library in this package, or else the name by which the system's is found."""
    bundled = BUNDLE / "lib" / FILE_NAME
    return os.environ.get("ENGINE_LIBRARY") or (str(bundled) if bundled.exists() else FILE_NAME)


def library_version() -> str:
    """The release of the library in use, which may be newer than this package."""
    return _abi.decode(library().engine_version())


def _open(path: str) -> ctypes.CDLL:
    advice = "name another in ENGINE_LIBRARY, or use the one in the engine-llm wheel."
    try:
        opened = ctypes.CDLL(path)
        found = (opened.engine_api_major(), opened.engine_api_minor())
    except (OSError, AttributeError) as error:
        raise LibraryError("no_library", f"libengine did not load: {error}", f"Install it, {advice}") from None
    if found[0] == API_MAJOR and found[1] >= API_MINOR:
        return opened
    message = (
        f"{path} has API {found[0]}.{found[1]}, and this package needs {API_MAJOR}.{API_MINOR} or a later {API_MAJOR}.x"
    )
    if found[0] > API_MAJOR:
        raise LibraryError("library_too_new", message, "Upgrade engine-llm.")
    raise LibraryError("library_too_old", f"libengine is too old: {message}", f"Upgrade it, {advice}")


@functools.cache
def library() -> ctypes.CDLL:
    opened = _open(library_path())
    for name, arguments in _abi.FALLIBLE.items():
        getattr(opened, name).argtypes = [*arguments, ctypes.POINTER(_abi.Error)]
    for name, (result, *arguments) in _abi.INFALLIBLE.items():
        getattr(opened, name).restype = result
        getattr(opened, name).argtypes = arguments
    opened.engine_set_log(0, _LOG, None)
    atexit.register(opened.engine_set_log, 0, _abi.Log(), None)  # the library's threads outlive the interpreter
    return opened


def call(name: str, *arguments: Any) -> None:
    error = _abi.Error()
    if getattr(library(), name)(*arguments, error) != 0:
        raise error_for(error.problem())


def produce(name: str, *arguments: Any) -> int:
    """The address that a function hands out, or 0."""
    address = ctypes.c_void_p()
    call(name, *arguments, address)
    return address.value or 0


@contextmanager
def result(kind: type[_abi.AnyStruct], name: str, *arguments: Any) -> Iterator[_abi.AnyStruct]:
    address = produce(name, *arguments)
    try:
        yield kind.at(address)
    finally:
        library().engine_free(address)


class Handle:
    """Frees its object when the last reference goes. A call in progress holds one, so any thread may drop its own."""

    def __init__(self, address: int, free: str) -> None:
        self._as_parameter_ = ctypes.c_void_p(address)
        # At exit, a daemon thread may still be inside a call.
        weakref.finalize(self, getattr(library(), free), address).atexit = False
