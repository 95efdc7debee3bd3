"""The `engine` command that pip installs, which is also `python -m engine_llm`."""

import os
import sys
from pathlib import Path

from ._errors import LibraryError
from ._library import BUNDLE, library_path


def program() -> Path:
    """The command that belongs to the library in use."""
    library = Path(library_path())
    prefixes = [library.resolve().parent.parent] if library.parent != Path() else [Path("/usr/local"), Path("/usr")]
    for path in (prefix / "bin" / "engine" for prefix in [*prefixes, BUNDLE]):
        if path.exists():
            return path
    remedy = "Install the engine-llm wheel, or name an installation's library in ENGINE_LIBRARY."
    raise LibraryError("no_program", f"there is no bin/engine in {' or '.join(map(str, prefixes))}", remedy)


def main() -> None:
    try:
        path = program()
    except LibraryError as error:
        sys.exit(f"error: {error}")
    os.execv(path, ["engine", *sys.argv[1:]])


if __name__ == "__main__":
    main()
