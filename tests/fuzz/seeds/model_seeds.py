"""Turns the fixtures into inputs of the form that scratch_folder.hpp describes."""

import json
import re
import sys
from pathlib import Path

FIXTURES = Path(__file__).parents[2] / "fixtures"
WEIGHTS = b"..."


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def load(path):
    return json.loads(path.read_bytes())


def write_seed(name, first, others=None):
    marked = (b"\n@@" + file.encode() + b"\n" + contents for file, contents in (others or {}).items())
    (Path(sys.argv[1]) / name).write_bytes(first + b"".join(marked))


def write_dictionary(sources, spell, others):
    """The names in the readers' own source, as `spell` says that a file has them, and some other words."""
    text = "".join(path.read_text() for source in sources for path in (FIXTURES.parents[1] / "core").glob(source))
    names = set(re.findall(r'(?<!include )"([\w.<>|-]{3,40})"', text, re.ASCII))
    words = [word for name in sorted(names) for word in spell(name.encode())] + others
    lines = ('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in words)
    (Path(sys.argv[1]).parent / "dictionary").write_text("".join(lines))


def write_json_dictionary(sources, others):
    values = "null true false [] {} -1 0 0.5 1e39 NaN -Infinity 4096 65536 4294967296 9223372036854775807 \\ud800"
    write_dictionary(
        sources,
        lambda name: [b'"%s"' % name, b'"%s":1,' % name, b'"%s":true,' % name],
        [word.encode() for word in f"{values} {others}".split()],
    )
