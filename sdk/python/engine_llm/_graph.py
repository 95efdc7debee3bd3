"""Graphs of the ops in docs/ops.md, with NumPy arrays in and out."""

import ctypes
import numbers
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _abi, _arrays, _library, _settings
from ._errors import bad_input

Shape = Sequence[int | str]
_Form = tuple[Shape, np.dtype[Any]]
_AXES = ("", "tokens", "wanted", "sequences")
_TYPES: tuple[Any, ...] = (np.float32, np.int32)
_INTEGER, _REAL, _TEXT = range(3)


def _dimensions(shape: Sequence[Any]) -> dict[str, Any]:
    sizes = [operator.index(size) for size in shape]
    if len(sizes) > _abi.MAX_RANK or not all(0 < size < 2**63 for size in sizes):
        raise bad_input(f"a shape has at most {_abi.MAX_RANK} dimensions, each positive, unlike {tuple(sizes)}")
    return {"rank": len(sizes), "dimensions": _abi.Dimensions(*sizes)}


def _attribute(name: str, value: object) -> _abi.Attribute:
    key = _abi.encode(name)
    if isinstance(value, str):
        return _abi.Attribute(name=key, kind=_TEXT, text=_abi.encode(value))
    if isinstance(value, numbers.Integral) and -(2**63) <= int(value) < 2**64:
        return _abi.Attribute(name=key, kind=_INTEGER, integer=int(value))
    if isinstance(value, numbers.Real):
        return _abi.Attribute(name=key, kind=_REAL, real=float(value))
    raise bad_input(f"the attribute {name} must be a number or a text, not {value!r:.100}")


def _buffers(arrays: Sequence[NDArray[Any]]) -> _abi.Array:
    return _abi.Array.of(_abi.Buffer, [_abi.Buffer(data=array.ctypes.data, bytes=array.nbytes) for array in arrays])


@dataclass(frozen=True, eq=False)
class Value:
    """An array in a graph. Its shape may start with the name of a varying axis."""

    graph: "Graph" = field(repr=False)
    index: int
    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]

    __array_ufunc__ = None  # or NumPy would take it for a scalar in `array + value`

    def __matmul__(self, other: "Value") -> "Value":
        return self.graph.op("matmul", self, other)

    def __add__(self, other: "Value") -> "Value":
        return self.graph.op("binary", self, other, operation="add")

    def __sub__(self, other: "Value") -> "Value":
        return self.graph.op("binary", self, other, operation="subtract")

    def __mul__(self, other: "Value") -> "Value":
        return self.graph.op("binary", self, other, operation="multiply")

    def __truediv__(self, other: "Value") -> "Value":
        return self.graph.op("binary", self, other, operation="divide")


class Graph:
    """With `exact` off, a backend may round activations as it does for a language model, which is faster."""

    def __init__(self, *, exact: bool = True) -> None:
        self._handle = _library.Handle("engine_graph_free", "engine_graph_create")
        self._exact = exact
        self._inputs: dict[int, _Form] = {}  # not the values, whose cycle with the graph would delay its freeing

    def input(self, shape: Shape, dtype: DTypeLike = np.float32) -> Value:
        """An array of float32 or int32 that each run gives. The shape may start with "tokens", whose length varies."""
        if np.dtype(dtype) not in _TYPES:
            raise bad_input(f"an input is float32 or int32, not {np.dtype(dtype)}")
        axis = shape[0] if len(shape) > 0 and isinstance(shape[0], str) else ""
        if axis not in _AXES:
            raise bad_input(f"a varying axis is one of {_AXES[1:]}, not {axis!r}")
        sizes = _dimensions(shape[1:] if axis else shape)
        given = _abi.Value(type=_TYPES.index(np.dtype(dtype)), axis=_AXES.index(axis), **sizes)
        value = self._add("engine_graph_input", given)
        self._inputs[value.index] = (value.shape, value.dtype)
        return value

    def constant(self, array: ArrayLike, *, encoding: str | None = None, shape: Sequence[int] = ()) -> Value:
        """An array that stays on the device: as f16 if it is float16, and else as f32.

        With an `encoding` such as "q4_k", the array is the bytes of its blocks, and `shape` that of the weights.
        """
        data = np.ascontiguousarray(array)
        if encoding is None:
            encoding = "f16" if data.dtype == np.float16 else "f32"
            data = data if encoding == "f16" else _arrays.converted(data, np.float32, "a constant")
        given = _abi.Constant(encoding=_abi.encode(encoding), **_dimensions(shape or data.shape))
        return self._add("engine_graph_constant", given, data.ctypes.data, data.nbytes)

    def op(self, name: str, *inputs: Value | None, shape: Sequence[int] = (), **attributes: float | str) -> Value:
        """None leaves an optional input out. `shape`, without a varying axis, is for slice, reshape and random."""
        first, *others = self.op_outputs(name, *inputs, shape=shape, **attributes)
        if others:
            raise bad_input(f"{name} has {1 + len(others)} outputs; use op_outputs")
        return first

    def op_outputs(
        self, name: str, *inputs: Value | None, shape: Sequence[int] = (), **attributes: float | str
    ) -> tuple[Value, ...]:
        indices = self._indices(inputs)
        operation = _abi.Operation(
            flags=self._exact,
            op=_abi.encode(name),
            inputs=ctypes.addressof(indices),
            input_count=len(indices),
            attributes=_abi.Array.of(_abi.Attribute, [_attribute(*each) for each in attributes.items()]),
            **_dimensions(shape),
        )
        first, count = ctypes.c_uint32(), ctypes.c_uint32()
        _library.call("engine_graph_add", self._handle, operation, first, count)
        return tuple(self._value(first.value + offset) for offset in range(count.value))

    def compile(self, *outputs: Value, **settings: Unpack[_settings.RunnerSettings]) -> "Runner":
        """Puts the graph as it now stands on a device."""
        indices = self._indices(outputs)
        inputs = [form for _, form in sorted(self._inputs.items())]
        arguments = (self._handle, indices, len(indices), _settings.to_array(settings))
        handle = _library.interruptibly(
            lambda: _library.Handle("engine_runner_free", "engine_graph_compile", *arguments)
        )
        return Runner(handle, inputs, [(value.shape, value.dtype) for value in outputs])

    def _indices(self, values: Sequence[Value | None]) -> ctypes.Array[ctypes.c_uint32]:
        for value in values:
            if value is not None and not (isinstance(value, Value) and value.graph is self):
                raise bad_input(f"{value!r:.100} is no value of this graph; make one with `input` or `constant`")
        return (ctypes.c_uint32 * len(values))(*(_abi.NONE if value is None else value.index for value in values))

    def _add(self, function: str, *arguments: object) -> Value:
        index = ctypes.c_uint32()
        _library.call(function, self._handle, *arguments, index)
        return self._value(index.value)

    def _value(self, index: int) -> Value:
        found = _abi.Value()
        _library.call("engine_graph_shape", self._handle, index, found)
        axis = [_AXES[found.axis]] if found.axis else []
        return Value(self, index, (*axis, *found.dimensions[: found.rank]), np.dtype(_TYPES[found.type]))


class Runner:
    """A graph on a device. Thread-safe."""

    def __init__(self, handle: _library.Handle, inputs: Sequence[_Form], outputs: Sequence[_Form]) -> None:
        self._open_handle: _library.Handle | None = handle
        self._inputs = inputs
        self._outputs = outputs
        self.device = _abi.decode(_library.library().engine_runner_device(handle))

    def __call__(
        self, *inputs: ArrayLike, sequences: Sequence[int] | None = None, wanted: Sequence[int] = ()
    ) -> tuple[NDArray[Any], ...]:
        """Takes an array for each input and gives one for each output.

        `sequences` has the number of tokens in each; by default all are one. `wanted` has the rows for select_rows.
        """
        if (handle := self._open_handle) is None:
            raise bad_input("the runner is closed")
        if len(inputs) != len(self._inputs):
            raise bad_input(f"the graph has {len(self._inputs)} inputs, but {len(inputs)} were given")
        shapes = [shape for shape, _ in self._inputs]
        arrays = [
            _arrays.converted(given, dtype.type, f"input {index}")
            for index, (given, (_, dtype)) in enumerate(zip(inputs, self._inputs, strict=True))
        ]
        if sequences is None:
            sequences = [
                array.shape[0] for array, shape in zip(arrays, shapes, strict=True) if array.ndim and "tokens" in shape
            ][:1]
        lengths = _arrays.converted(sequences, np.uint32, "sequences")
        rows = _arrays.converted(wanted, np.uint32, "wanted")
        counts = {"tokens": int(lengths.sum()), "wanted": rows.size, "sequences": lengths.size}

        def in_this_run(shape: Shape) -> tuple[int, ...]:
            return tuple(counts[size] if isinstance(size, str) else size for size in shape)

        for index, (array, shape) in enumerate(zip(arrays, shapes, strict=True)):
            if array.shape != in_this_run(shape):
                raise bad_input(f"input {index} must have the shape {in_this_run(shape)}, not {array.shape}")
        outputs = tuple(np.empty(in_this_run(shape), dtype) for shape, dtype in self._outputs)
        run = _abi.Run(
            inputs=_buffers(arrays),
            outputs=_buffers(outputs),
            sequences=lengths.ctypes.data,
            sequence_count=lengths.size,
            wanted=rows.ctypes.data,
            wanted_count=rows.size,
        )
        _library.call("engine_run", handle, run)
        return outputs

    def close(self) -> None:
        self._open_handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
