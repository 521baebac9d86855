"""Arrays that move to a temporary file when memory is short, and releasing the pages of mapped files."""

import math
import mmap
import tempfile
import weakref
from contextlib import AbstractContextManager
from typing import IO, Any

import numpy as np
import psutil

from .files import errors_naming
from .memory import fits


class _Spill(np.ndarray):
    """The owner of a temporary file's map. It is no memmap, because joblib sends those to workers by file name."""

    mode, offset = "r+", 0
    file: IO[bytes]


def spillable_array(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array for `write_rows` to fill. One that is large beside the free memory is a `spilled_array`."""
    if fits(math.prod(shape) * np.dtype(dtype).itemsize, 1 / 8):
        return np.empty(shape, dtype)
    return spilled_array(shape, dtype)


def spilled_array(shape: tuple[int, ...], dtype: Any) -> np.memmap:
    """A memmap of an unnamed temporary file, for `write_rows` to fill."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    with _naming_the_temporary_folder():
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        file.truncate(n_bytes)
    owner = _Spill(shape, dtype, mmap.mmap(file.fileno(), n_bytes))
    owner.file = file
    weakref.finalize(owner, file.close)
    return owner.view(np.memmap)


def write_rows(array: np.ndarray, start: int, rows: np.ndarray) -> None:
    """Fill a part of a `spillable_array`. A write through the map would be far slower, and a SIGBUS on a full disk."""
    owner = file_behind(array)
    if isinstance(owner, _Spill):
        with _naming_the_temporary_folder(), open(owner.file.fileno(), "r+b", closefd=False) as file:
            file.seek(start * array.strides[0])
            file.write(np.ascontiguousarray(rows, array.dtype).data)
    else:
        array[start : start + len(rows)] = rows


def _naming_the_temporary_folder() -> AbstractContextManager[None]:
    return errors_naming(tempfile.gettempdir())


def file_behind(array: Any) -> np.memmap | _Spill | None:
    """The map of a file that owns an array's memory."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap | _Spill) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def disk_reads() -> float:
    """A count that grows whenever this process has to fetch a page. NaN where the system keeps none."""
    if not psutil.POSIX:
        return math.nan
    import resource

    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_majflt + usage.ru_inblock


def release(part: Any) -> None:
    """Take the pages of a part of a memmap out of this process. They stay in the file and the page cache."""
    owner = file_behind(part)
    # A copy-on-write map would lose its changes.
    if owner is None or owner.mode == "c" or not psutil.POSIX or not part.size:
        return
    pages: Any = owner.base
    extents = [(n - 1) * stride for n, stride in zip(part.shape, part.strides, strict=True)]
    low = part.ctypes.data + sum(extent for extent in extents if extent < 0)
    high = low + sum(map(abs, extents)) + part.itemsize
    base = owner.ctypes.data - owner.offset % mmap.ALLOCATIONGRANULARITY
    start = (low - base) // mmap.PAGESIZE * mmap.PAGESIZE
    pages.madvise(mmap.MADV_DONTNEED, start, high - base - start)
