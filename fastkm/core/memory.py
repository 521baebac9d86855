"""How a fit may use memory. A fit promises a peak, beyond X, of 0.6 X + 40 bytes a row + 64 MB."""

import math
from typing import NamedTuple

from .cgroups import free_in_cgroups

_SHARE_OF_X, _BYTES_PER_ROW = 0.6, 40
# Of those 64 MB, the forms of the rows that only save time get the first amount, and the trainer's sample the second.
_FIXED_CACHE_BYTES, _FIXED_SAMPLE_BYTES = 24 << 20, 48 << 20
# What a fit in memory cannot do without. Rows of up to four features are also sorted into tiles.
_LEAST_BYTES_PER_ROW, _LEAST_BYTES_PER_NARROW_ROW, _NARROW = 20, 44, 4
#: A job that is smaller than this is not worth a look at the free memory.
UNCHECKED_BYTES = 1 << 23
# The rest of the free memory is left to other programs.
_USABLE_SHARE = 0.75


def free_bytes() -> int:
    """The least of the machine's available memory, and what cgroups and resource limits leave."""
    import psutil  # Small calls need not wait for it.

    process = psutil.Process()
    used = process.memory_info()
    limits = [psutil.virtual_memory().available]
    if psutil.LINUX:
        limits += free_in_cgroups()
        for kind, taken in (psutil.RLIMIT_DATA, used.data), (psutil.RLIMIT_AS, used.vms):
            limit, _ = process.rlimit(kind)
            limits += [] if limit == psutil.RLIM_INFINITY else [limit - taken]
    return max(0, min(limits))


def fits(n_bytes: float, share: float) -> bool:
    """Whether that much takes at most `share` of the free memory."""
    return n_bytes <= share * MemoryPlan.for_job(n_bytes).free_bytes


def peak_bytes(n: int, row_bytes: int) -> float:
    """Of rows in memory together with all that a fit may keep beside them."""
    return n * ((1 + _SHARE_OF_X) * row_bytes + _BYTES_PER_ROW)


def sample_bytes(n: int = 0, row_bytes: int = 0) -> int:
    """What the trainer's sample may take beside such rows in memory. It changes results, so it ignores what is free."""
    return _FIXED_SAMPLE_BYTES + n * row_bytes // 2 + 16 * n


class MemoryPlan(NamedTuple):
    """The memory that was free when a fit began, and what follows from it. It changes speed, never results."""

    free_bytes: float = math.inf
    #: Of all the copies of the centres that the fit will hold at once.
    center_bytes: int = 0
    #: For the forms of each row that only save time.
    most_cache_bytes_per_row: float = math.inf
    #: In a block on disk, because some jobs need a few numbers for each row. Sums are rounded block by block.
    most_block_rows: int = 1 << 20

    @classmethod
    def for_job(cls, n_bytes: float = math.inf, center_bytes: int = 0) -> "MemoryPlan":
        """The plan for work that may take that much."""
        return cls(free_bytes() if n_bytes + center_bytes > UNCHECKED_BYTES else math.inf, center_bytes)

    def holds_rows(self, n: int, row_bytes: int) -> bool:
        """Whether such rows can be loaded and fitted in memory."""
        return peak_bytes(n, row_bytes) <= _USABLE_SHARE * self.free_bytes

    def least_bytes(self, n: int, d: int) -> int:
        """What a fit of dense rows in memory cannot do without."""
        return self.center_bytes + n * (_LEAST_BYTES_PER_NARROW_ROW if d <= _NARROW else _LEAST_BYTES_PER_ROW)

    def cache_bytes(self, n: int, d: int, itemsize: int) -> int:
        """What an assigner may spend on bounds and on compact forms of dense rows."""
        row_bytes = d * itemsize
        # Long rows get room for 16-bit codes of float32, with their terms, their padding and some bounds.
        extras = min(0.06 * row_bytes + 35, 130) if row_bytes > 256 else 0
        promised = n * max(0.52 * row_bytes + 16, 0.5 * row_bytes + extras) + _FIXED_CACHE_BYTES
        # The centres come out of the same promise, but for a part that has room of its own.
        allowed = max(promised / 2, promised - 0.75 * self.center_bytes) if promised > 1 << 26 else promised
        spare = _USABLE_SHARE * (self.free_bytes - self.least_bytes(n, d))
        return int(max(0, min(allowed, spare, n * self.most_cache_bytes_per_row)))


#: For work too small or too brief to plan: only the promise limits it.
UNPLANNED = MemoryPlan()
