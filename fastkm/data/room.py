"""How much memory this process may still use, and arrays that need none of it."""

import contextlib
import math
import mmap
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# Too little to be worth the look at the limits.
_TRIFLE = 1 << 22


def free_bytes() -> int:
    """The least of the machine's available memory, and what cgroups and resource limits leave."""
    process = psutil.Process()
    used = process.memory_info()
    rooms = [psutil.virtual_memory().available]
    if psutil.LINUX:
        rooms += [limit - (used.rss - used.shared) for limit in _cgroup_limits()]
        for kind, taken in (psutil.RLIMIT_DATA, used.data), (psutil.RLIMIT_AS, used.vms):
            limit, _ = process.rlimit(kind)
            rooms += [] if limit == psutil.RLIM_INFINITY else [limit - taken]
    return max(0, min(rooms))


def _cgroup_limits() -> Iterator[int]:
    """Of this process's memory cgroup and those above it, in either version of the interface."""
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in Path(group), *Path(group).parents:
            with contextlib.suppress(OSError, ValueError):  # Not mounted here, or "max".
                yield int((_CGROUPS / controllers / folder.relative_to("/") / name).read_text())


def fits(n_bytes: float, share: float) -> bool:
    """Whether that much takes at most `share` of the free memory."""
    return n_bytes <= _TRIFLE or n_bytes <= share * free_bytes()


def fits_comfortably(shape: tuple[int, int], itemsize: int) -> bool:
    """Whether there is room for such rows and for all that a fit in memory keeps beside them."""
    return fits(shape[0] * (1.6 * shape[1] * itemsize + 40), 0.75)


def roomy_array(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array for `write_rows` to fill. One that is large beside the free memory maps a temporary file."""
    if fits(math.prod(shape) * np.dtype(dtype).itemsize, 1 / 8):
        return np.empty(shape, dtype)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    array: Any = np.memmap(file, dtype, "w+", shape=shape)
    array.spill_file = file
    weakref.finalize(array, file.close)
    return array


def write_rows(array: np.ndarray, start: int, rows: np.ndarray) -> None:
    """Fill a part of a `roomy_array`. Writing through a map would fault on every page, which is far slower."""
    file = getattr(array, "spill_file", None)
    if file is None:
        array[start : start + len(rows)] = rows
    else:
        file.seek(start * array.strides[0])
        file.write(np.ascontiguousarray(rows, array.dtype))
        file.flush()


def file_behind(array: Any) -> np.memmap | None:
    """The memmap that owns an array's memory."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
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
    if owner is None or owner.mode == "c" or not psutil.POSIX:
        return
    pages: Any = owner.base
    low, high = np.lib.array_utils.byte_bounds(part)
    base = owner.ctypes.data - owner.offset % mmap.ALLOCATIONGRANULARITY
    start = (low - base) // mmap.PAGESIZE * mmap.PAGESIZE
    pages.madvise(mmap.MADV_DONTNEED, start, high - base - start)
