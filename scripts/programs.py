"""Running the engine and its peers, for the scripts in this folder."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

ROOT = Path(__file__).resolve().parents[1]
ENGINE = ROOT / "build/bin/engine"
HELD_OUT_TEXT = ROOT / "models/held_out.txt"


def fail(message: str) -> NoReturn:
    sys.exit(f"{Path(sys.argv[0]).name}: {message}")


@contextmanager
def started(*command: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """With its standard output in a pipe."""
    words = [str(word) for word in command]
    try:
        process = subprocess.Popen(words, stdout=subprocess.PIPE, text=True, errors="replace", **options)
    except OSError as error:
        fail(f"cannot run {words[0]}: {error.strerror}")
    with process:
        try:
            yield process
        finally:
            process.terminate()


def run(*command: object) -> tuple[str, str]:
    """Its standard output and standard error. If it fails, so does the script."""
    with started(*command, stderr=subprocess.PIPE) as process:
        output, messages = process.communicate()
    if process.returncode != 0:
        fail(f"{' '.join(map(str, command))} failed:\n{messages[-2000:].rstrip()}")
    return output, messages


def json_of(*command: object) -> Any:
    return json.loads(run(*command)[0])


@contextmanager
def serving(engine: Path, model: str, *flags: object) -> Iterator[str]:
    """The URL of `engine serve` on a free port."""
    with started(engine, "serve", model, "--port", 0, "--json", *flags) as server:
        ready = server.stdout.readline() if server.stdout else ""
        if not ready:
            fail(f"the server did not start with {model}")
        yield json.loads(ready)["url"]


def report(passed: bool, finding: str) -> bool:
    print(f"{'ok' if passed else 'FAILED':7}{finding}", flush=True)
    return passed
