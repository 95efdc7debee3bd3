import ctypes
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import bad_input

Scalar = TypeVar("Scalar", bound=np.generic)


def converted(values: ArrayLike, kind: type[Scalar], name: str) -> NDArray[Scalar]:
    """Dense and of that type. Reals may be rounded, but no value is cut to an integer or wrapped around."""
    given = np.asarray(values)
    whole = np.issubdtype(kind, np.integer)
    if given.size > 0 and given.dtype.kind not in ("iu" if whole else "biuf"):
        raise bad_input(f"{name} must hold {'integers' if whole else 'real numbers'}, not {given.dtype}")
    array: NDArray[Any] = np.require(given, kind, ["C", "A"])
    if whole and not np.array_equal(array, given):
        raise bad_input(f"{name} has a value that does not fit {array.dtype}")
    return array


def copied(address: int | None, kind: type[Scalar], shape: tuple[int, ...]) -> NDArray[Scalar]:
    array = np.empty(shape, kind)
    if address:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
    return array
