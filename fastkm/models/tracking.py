"""Noticing that a model's centres were edited in place, without reading them at every call.

An edit needs a reference to the array or to a view of it, and a view refers to the array that owns the memory.
So once the reference counts show that the model alone holds its centres, and they equal its snapshot, they stay equal
until the model hands them out again. At any other time they are compared with the snapshot.
"""

import sys
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastkm.backends.prepared import PreparedCenters
from fastkm.kernels.dense.compare import compare_bytes
from fastkm.kernels.threads.limits import pool_for
from fastkm.objectives.space import Space

# One thread compares fewer bytes than this in about the time that it takes to start others.
_PARALLEL_BYTES = 1 << 20
# What `sys.getrefcount` says of an attribute that nothing else refers to. That may differ between versions of Python.
_sample = SimpleNamespace(attribute=object())
_ONE_REFERENCE = sys.getrefcount(_sample.attribute)


class Snapshot:
    """An immutable copy of the centres, and the forms of it that the kernels read."""

    #: The `TrackedCenters.version` during which the centres are known to equal this copy.
    valid_for: object = None
    _prepared: PreparedCenters | None = None

    def __init__(self, centers: np.ndarray) -> None:
        self.content = centers.tobytes()
        self.values = np.frombuffer(self.content, centers.dtype).reshape(centers.shape)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Snapshot":
        return Snapshot(self.values)

    def prepared(self, space: Space) -> PreparedCenters:
        """It takes no lock, which a fork could inherit. At worst, two threads prepare the same centres."""
        prepared = self._prepared
        if prepared is None or prepared.space is not space:
            prepared = self._prepared = PreparedCenters(self.values, space)
        return prepared


def _have_equal_bytes(address: int, other_address: int, n_bytes: int) -> bool:
    differs = np.zeros(1, np.int64)
    compare_bytes(pool_for(n_bytes / 8), address, other_address, n_bytes, differs)
    return not differs[0]


class TrackedCenters:
    """The array that users may edit. Shallow copies of a model share this object, so it counts as one reference."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        #: Replaced each time the array is handed out.
        self.version = object()

    def __len__(self) -> int:
        return len(self._array)

    def hand_out(self) -> np.ndarray:
        # The reference comes first, so that no thread sees the new version while the array still looks private.
        array = self._array
        self.version = object()
        return array

    def private_version(self) -> object:
        """The present version if nothing else can reach the array's memory, and otherwise None."""
        version = self.version
        if sys.getrefcount(self._array) != _ONE_REFERENCE or weakref.getweakrefcount(self._array):
            return None
        if self._array.base is None:
            return version if self._array.flags.owndata else None
        is_plain_view = type(self._array.base) is np.ndarray and self._array.base.flags.owndata
        is_only_view = sys.getrefcount(self._array.base) == _ONE_REFERENCE
        return version if is_plain_view and is_only_view and not weakref.getweakrefcount(self._array.base) else None

    def equal(self, snapshot: Snapshot) -> bool:
        values = snapshot.values
        is_alike = self._array.shape == values.shape and self._array.dtype == values.dtype
        if is_alike and self._array.flags.c_contiguous and self._has_bytes_of(snapshot):
            return True
        return np.array_equal(snapshot.values, self._array)

    def _has_bytes_of(self, snapshot: Snapshot) -> bool:
        """It holds no reference while other threads run, or threads that share a model would never find it private."""
        n_bytes = len(snapshot.content)
        if n_bytes < _PARALLEL_BYTES:
            return snapshot.content.startswith(self._array)  # type: ignore[arg-type]  # Far quicker than NumPy.
        return _have_equal_bytes(self._array.ctypes.data, snapshot.values.ctypes.data, n_bytes)
