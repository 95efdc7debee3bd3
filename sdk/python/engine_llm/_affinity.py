"""Which requests belong to one conversation."""

import hashlib
import json
from typing import Any

_PROMPT_CHARACTERS = 256


def _text(content: Any) -> Any:
    """Clients move cache markers from turn to turn, and with them switch between a text and a list of parts."""
    if not isinstance(content, list):
        return content
    return "".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in content)


def _opening(request: dict[str, Any]) -> Any:
    turns = request.get("messages") or request.get("input")
    if isinstance(turns, str):
        return turns
    if isinstance(turns, list):
        return next(
            (_text(turn.get("content")) for turn in turns if isinstance(turn, dict) and turn.get("role") == "user"),
            None,
        )
    prompt = request.get("prompt")
    return prompt[:_PROMPT_CHARACTERS] if isinstance(prompt, str | list) else None


def conversation_key(body: bytes) -> str:
    """The same for every turn of a conversation, or empty if the request has none.

    It is the user's first message that tells conversations apart. A system message that many share is left out, so
    that they spread over the replicas, each of which then caches it.
    """
    try:
        request = json.loads(body)
        opening = _opening(request) if isinstance(request, dict) else None
        return hashlib.sha256(json.dumps(opening).encode()).hexdigest() if opening else ""
    except (ValueError, RecursionError):  # the server says what is wrong with it
        return ""
