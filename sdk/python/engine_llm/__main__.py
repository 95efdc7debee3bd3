"""The `engine` command that pip installs, which is also `python -m engine_llm`."""

import os
import sys
from pathlib import Path

from ._errors import LibraryError
from ._library import BUNDLE, library_folder


def _is_native(path: Path) -> bool:
    """Where pip shares a prefix with the library, bin/engine may be the script that leads here."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(2) != b"#!"


def program() -> Path:
    """The command that belongs to the library in use."""
    path = library_folder().parent / "bin" / "engine"
    for candidate in (path, BUNDLE / "bin" / "engine"):
        if _is_native(candidate):
            return candidate
    remedy = "Install the engine-llm wheel, or name an installation's library in ENGINE_LIBRARY."
    raise LibraryError("no_program", f"the engine's own program is not at {path}", remedy)


def main() -> None:
    try:
        path = program()
    except LibraryError as error:
        sys.exit(f"error: {error}")
    os.execv(path, ["engine", *sys.argv[1:]])


if __name__ == "__main__":
    main()
