"""The settings that the calls take. Others are passed on too, for a library that is newer than this package."""

import json
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np

from . import _abi
from ._errors import bad_input


class DeviceSettings(TypedDict, total=False):
    backend: str | None
    device: str | Sequence[str] | None
    option: Mapping[str, object] | None
    threads: int | None
    strict: bool | None
    config: str | os.PathLike[str] | None


class ModelSettings(DeviceSettings, total=False):
    context: int | None
    parallel: int | None
    cache_tokens: int | None
    kv_cache: Literal["f32", "f16", "q8"] | None
    memory_limit: str | Sequence[str] | None
    gpu_layers: int | Sequence[int] | None
    cpu_experts: int | None
    quantize: str | None


class RunnerSettings(DeviceSettings, total=False):
    max_tokens: int | None
    max_sequences: int | None


class GenerationSettings(TypedDict, total=False):
    max_tokens: int | None
    stop: str | Sequence[str] | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    seed: int | None
    logit_bias: Mapping[int, float] | None
    logprobs: int | None
    json_schema: Mapping[str, Any] | str | None
    tool_choice: Literal["auto", "none", "required"] | None
    thinking: bool | None
    reasoning_effort: str | None
    template_variables: Mapping[str, Any] | None
    ignore_end_tokens: bool | None


def _spelled(name: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return json.dumps(dict(value))
    if isinstance(value, str | numbers.Real):
        return str(value)
    raise bad_input(f"the setting {name} takes no {type(value).__name__}: {value!r:.100}")


def _values(name: str, value: object) -> list[str]:
    if name in ("option", "logit_bias") and isinstance(value, Mapping):
        return [f"{key}={_spelled(name, each)}" for key, each in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [_spelled(name, each) for each in value]
    return [_spelled(name, value)]


def to_array(settings: Mapping[str, object]) -> _abi.Array:
    """None leaves a setting at its default."""
    pairs = [(name, each) for name, value in settings.items() if value is not None for each in _values(name, value)]
    return _abi.Array.of(
        _abi.Property, [_abi.Property(name=_abi.encode(name), value=_abi.encode(value)) for name, value in pairs]
    )
