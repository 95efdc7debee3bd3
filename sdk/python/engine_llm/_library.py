"""Finding libengine, and calling it."""

import atexit
import ctypes
import functools
import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from . import _abi
from ._errors import EngineError, LibraryError, error_for

API_MAJOR = 1
API_MINOR = 0  # the oldest that has all that this package calls
FILE_NAME = f"libengine.so.{API_MAJOR}"
BUNDLE = Path(__file__).parent / "native"

Outcome = TypeVar("Outcome")
_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)
_PATH_MAX = 4096
_RTLD_DI_ORIGIN = 6


def _log(_self: int, level: int, message: bytes) -> None:
    logging.getLogger("engine_llm").log(_LEVELS[min(level, len(_LEVELS) - 1)], "%s", _abi.decode(message))


_LOG = _abi.Log(_log)


def library_path() -> str:
    """ENGINE_LIBRARY, or else the library in this package, or else the name by which the system's is found."""
    bundled = BUNDLE / "lib" / FILE_NAME
    return os.environ.get("ENGINE_LIBRARY") or (str(bundled) if bundled.exists() else FILE_NAME)


def library_folder() -> Path:
    """Only the system's loader knows where it finds a bare name."""
    path = library_path()
    if os.sep not in path:
        origin = ctypes.create_string_buffer(_PATH_MAX)
        ctypes.CDLL(None).dlinfo(ctypes.c_void_p(library()._handle), _RTLD_DI_ORIGIN, origin)
        path = os.path.join(os.fsdecode(origin.value), path)
    return Path(path).resolve().parent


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
    if any(isinstance(argument, Handle) and argument.is_inherited for argument in arguments):
        remedy = "Make it in this process, or start processes with the method spawn."
        raise EngineError("forked", "an object of the parent process does not work after a fork", remedy)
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


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def interruptibly(work: Callable[[], Outcome]) -> Outcome:
    """Keeps a long call off the main thread, where Ctrl-C would be raised in a callback and dropped by ctypes."""
    if not on_main_thread():
        return work()
    outcome: Future[Outcome] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as failure:
            outcome.set_exception(failure)

    thread = threading.Thread(target=run, name="engine_llm")
    thread.start()
    # A signal wakes no wait that began just after it, nor any on Windows: Python sees it only once the wait times out.
    while not wait([outcome], timeout=0.1).done:
        pass
    thread.join()  # which drops its reference to what was made
    return outcome.result()


def _free(function: Callable[[ctypes.c_void_p], None], address: ctypes.c_void_p, process: int) -> None:
    if os.getpid() == process:  # a child would wait for threads that only its parent has
        function(address)


class Handle:
    """Owns what the function `make` hands out, and gives it to `free` when the last reference goes.

    A call in progress holds a reference, so any thread may drop its own.
    """

    def __init__(self, free: str, make: str, *arguments: Any) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        self._process = os.getpid()
        # Comes first, so that an interrupt during the call leaks nothing.
        finaliser = weakref.finalize(self, _free, getattr(library(), free), self._as_parameter_, self._process)
        finaliser.atexit = False  # a daemon thread may then still be inside a call
        call(make, *arguments, self._as_parameter_)

    @property
    def is_inherited(self) -> bool:
        return os.getpid() != self._process
