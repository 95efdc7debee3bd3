"""The cases of the language's test, and the chat templates among the fixtures."""

import sys
from pathlib import Path

tests = Path(__file__).parents[2]
lines = (tests / "core/templates/language_cases.txt").read_text().splitlines()
sources = [line.partition(" ==> ")[0].replace("⏎", "\n") for line in lines if " ==> " in line and line[0] != "#"]
sources += [path.read_text() for path in sorted((tests / "fixtures/chat_templates").iterdir())]
sources += [
    "{% set a = [1] %}{{ a.append(a[:]) }}{{ a.insert(0, 2) }}{{ a.extend(a) }}{{ a.pop() }}{{ a }}",
    "{% set d = {1: 2} %}{{ d.update(d, b=1) }}{{ d.pop(1) }}{{ d.copy() }}{{ strftime_now('%d %b') }}",
    '{{ a | from_json }}{{ b | tojson(indent=1) }}\0{"a": "[1, {}]", "b": {"c": [1.5]}}',
]
for index, source in enumerate(sources):
    Path(sys.argv[1], str(index)).write_text(source)
