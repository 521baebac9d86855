"""Memory.

How far a fit raises the process's resident memory, with X and the kernels already loaded. The
allowance is 0.6 × X + 40 bytes a row + 64 MB.
"""

import ctypes
import gc
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .. import jobs, report
from ..arena import Arena
from ..cases import rows
from .same_work import ITERATIONS

STATUS = Path("/proc/self/status")


def high_water_mark() -> int:
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", STATUS.read_text())[1])


def peak(name: str, X: np.ndarray, k: int, *, inner: jobs.Job, **options: Any) -> Callable[[], int]:
    fit = inner(name, X, k, **options)

    def call() -> int:
        gc.collect()
        # Pages that the allocator kept from an earlier fit would hide this one's.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = high_water_mark()
        fit()
        return high_water_mark() - before

    return call


def run(arena: Arena) -> None:
    if not STATUS.exists():
        print("This race needs Linux.\n")
        return
    lines, shares = [], []
    for case in arena.cases():
        X = rows(case)
        allowance = 0.6 * X.nbytes + 40 * len(X) + 64e6
        for name in arena.contestants("fastkm"):
            fixed = arena.time(name, case, peak, repeat=1, inner=jobs.fixed_fit, max_iter=ITERATIONS).result
            default = arena.time(name, case, peak, repeat=1, inner=jobs.default_fit).result
            shares.append(max(fixed, default) / allowance)
            lines.append([case.name, *(f"{size / 1e6:.0f} MB" for size in (X.nbytes, fixed, default, allowance))])
    report.table(["Workload", "X", "Same-work call", "Default call", "Allowance"], lines)
    report.limit_verdict("share of the allowance", shares, 1, "{:.0%}".format)
