"""What this machine can run on, as `engine doctor` finds it."""

from dataclasses import dataclass
from typing import Unpack

from . import _abi, _library, _settings
from ._abi import decode
from ._errors import Problem

_KINDS = {0: "cpu", 1: "integrated_gpu", 2: "discrete_gpu", 3: "software"}


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    kind: str
    total_bytes: int
    free_bytes: int
    capabilities: dict[str, str]
    problem: Problem | None


@dataclass(frozen=True)
class VendorLibrary:
    name: str
    path: str
    version: str


@dataclass(frozen=True)
class Backend:
    name: str
    path: str
    version: str
    abi_version: str
    problem: Problem | None
    devices: list[Device]
    libraries: list[VendorLibrary]
    options: dict[str, str]
    warnings: list[Problem]


@dataclass(frozen=True)
class Survey:
    selected: str | None
    backends: list[Backend]


def _problem(address: int | None) -> Problem | None:
    return _abi.Error.at(address).problem() if address else None


def _device(identifier: str, given: _abi.Device) -> Device:
    return Device(
        id=identifier,
        name=decode(given.name),
        kind=_KINDS.get(given.kind, "unknown"),
        total_bytes=given.total_bytes,
        free_bytes=given.free_bytes,
        capabilities={decode(each.name): decode(each.value) for each in given.capabilities.read(_abi.Property)},
        problem=_problem(given.problem),
    )


def _backend(given: _abi.Backend) -> Backend:
    name = decode(given.name)
    return Backend(
        name=name,
        path=decode(given.path),
        version=decode(given.version),
        abi_version=decode(given.abi_version),
        problem=_problem(given.problem),
        devices=[_device(f"{name}:{index}", each) for index, each in enumerate(given.devices.read(_abi.Device))],
        libraries=[
            VendorLibrary(decode(each.name), decode(each.path), decode(each.version))
            for each in given.libraries.read(_abi.Library)
        ],
        options={decode(each.name): decode(each.description) for each in given.options.read(_abi.Option)},
        warnings=[each.problem() for each in given.warnings.read(_abi.Error)],
    )


def _survey(settings: _abi.Array) -> Survey:
    with _library.result(_abi.Survey, "engine_survey", settings) as found:
        return Survey(decode(found.selected) or None, [_backend(each) for each in found.backends.read(_abi.Backend)])


def survey(**settings: Unpack[_settings.DeviceSettings]) -> Survey:
    """Every backend and device, each with its problem if it cannot be used, and the one that these settings choose."""
    return _library.interruptibly(lambda: _survey(_settings.to_array(settings)))
