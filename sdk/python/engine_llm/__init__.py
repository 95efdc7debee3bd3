"""Language models, and graphs of one's own, on the CPU, CUDA and Vulkan. docs/library.md is the manual."""

from ._backends import Backend, Device, Survey, VendorLibrary, survey
from ._errors import BadInputError, CancelledError, EngineError, LibraryError, NoBackendError, Problem
from ._generation import Event, Generation, Logprobs, Result, ToolCall, Usage
from ._graph import Graph, Runner, Value
from ._library import library_path, library_version
from ._model import Message, Model, Tool
from ._settings import DeviceSettings, GenerationSettings, ModelSettings, RunnerSettings

__all__ = [
    "Backend",
    "BadInputError",
    "CancelledError",
    "Device",
    "DeviceSettings",
    "EngineError",
    "Event",
    "Generation",
    "GenerationSettings",
    "Graph",
    "LibraryError",
    "Logprobs",
    "Message",
    "Model",
    "ModelSettings",
    "NoBackendError",
    "Problem",
    "Result",
    "Runner",
    "RunnerSettings",
    "Survey",
    "Tool",
    "ToolCall",
    "Usage",
    "Value",
    "VendorLibrary",
    "library_path",
    "library_version",
    "survey",
]
