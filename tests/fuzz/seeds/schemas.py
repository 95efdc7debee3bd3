"""The schemas among the fixtures, and some patterns."""

import json
import sys
from pathlib import Path

schemas = json.loads((Path(__file__).parents[2] / "fixtures/schemas.json").read_text())
texts = [json.dumps(schema, separators=(",", ":")) for schema in schemas.values()]
texts += [r"^(?<a>[^\s\d-]+?|\x41{2,3})\u00e9*$", r"a.|^[\w\]é-猫]{1,}(?:\S\t)?$"]
for index, text in enumerate(texts):
    Path(sys.argv[1], str(index)).write_text(text)
