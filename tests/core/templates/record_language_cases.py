"""Writes into language_cases.txt what Jinja2, set up as transformers does it, renders from each source."""

import json
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template as compile_template

FOLDER = Path(__file__).parent
ARROW = " ==> "


def recorded(line):
    if not line or line.startswith("#"):
        return line
    source = line.split(ARROW)[0]
    template = compile_template(source.replace("⏎", "\n").replace("␍", "\r"))
    context = json.loads((FOLDER / "language_context.json").read_bytes())
    try:
        result = template.render(context).replace("\n", "⏎").replace(" ", "␣")
    except Exception:  # Jinja2 lets Python's own errors through
        result = "ERROR"
    return source + ARROW + result


if __name__ == "__main__":
    cases = FOLDER / "language_cases.txt"
    lines = cases.read_text(encoding="utf-8").split("\n")
    cases.write_text("\n".join(map(recorded, lines)), encoding="utf-8")
