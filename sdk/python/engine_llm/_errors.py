from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """Why something cannot be used."""

    reason: str
    message: str
    remedy: str = ""
    vendor_code: int = 0


class EngineError(Exception):
    """`reason` is stable and meant for programs. `remedy` is empty where the message says all there is."""

    def __init__(self, reason: str, message: str, remedy: str = "", vendor_code: int = 0) -> None:
        super().__init__(reason, message, remedy, vendor_code)
        self.reason = reason
        self.message = message
        self.remedy = remedy
        self.vendor_code = vendor_code

    def __str__(self) -> str:
        return self.message if self.remedy in self.message else f"{self.message.rstrip('.')}. {self.remedy}"


class BadInputError(EngineError, ValueError):
    """A model, setting, text or array is at fault."""


class NoBackendError(EngineError):
    """The backend that was named, or else every one, cannot start. `survey` has each one's own reason."""


class CancelledError(EngineError):
    """A load was stopped."""


class LibraryError(EngineError):
    """libengine is missing, too old, or of another major version."""


_CLASSES: dict[str, type[EngineError]] = {
    "bad_input": BadInputError,
    "invalid_argument": BadInputError,
    "invalid_option": BadInputError,
    "unsupported": BadInputError,
    "no_backend": NoBackendError,
    "cancelled": CancelledError,
    "library_too_old": LibraryError,
}


def error_for(problem: Problem) -> EngineError:
    kind = _CLASSES.get(problem.reason, EngineError)
    return kind(problem.reason, problem.message, problem.remedy, problem.vendor_code)


def bad_input(message: str) -> BadInputError:
    return BadInputError("bad_input", message)
