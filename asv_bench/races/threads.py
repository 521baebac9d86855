"""Threads.

The same-work call on one thread and on two, in turns. The serial share is the part of the call on one thread that
is spent outside the kernels, which all share their work. The targets cover the compute-bound workloads, with k ≥ 64.
"""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

from .. import jobs, machine, report
from ..arena import Arena
from ..cases import Case, rows
from .same_work import ITERATIONS

PATIENCE = 6


def serial_share(call: Callable[[], Any]) -> float:
    from numba.core.dispatcher import Dispatcher

    inside = []

    def timed(kernel: Callable) -> Callable:
        def run(*arguments: Any) -> None:
            start = time.perf_counter()
            kernel(*arguments)
            inside.append(time.perf_counter() - start)

        return run

    with ExitStack() as stack:
        for module in [module for name, module in sys.modules.items() if name.startswith("fastkm.")]:
            for name, value in list(vars(module).items()):
                if isinstance(value, Dispatcher) and value.py_func.__code__.co_varnames[0] == "pool":
                    stack.enter_context(patch.object(module, name, timed(value)))
        start = time.perf_counter()
        call()
        return 1 - sum(inside) / (time.perf_counter() - start)


def measure(case: Case) -> tuple[float, float, float, bool]:
    """Seconds on one thread and on two, the serial share, and whether the results are the same."""
    calls = [jobs.fixed_fit("fastkm", rows(case), case.k, max_iter=ITERATIONS, n_threads=count) for count in (1, 2)]
    agree = calls[0]().inertia == calls[1]().inertia
    one, two = jobs.in_turns(calls, PATIENCE)
    return one, two, min(serial_share(calls[0]) for _ in range(1 + int(1 / one))), agree


def run(arena: Arena) -> None:
    if machine.cores() < 2:
        print("This race needs two cores.\n")
        return
    lines, gains, shares = [], [], []
    for case in arena.cases():
        one, two, share, agree = arena.call("fastkm", measure, case)
        arena.check(agree, f"{case.name}: the RSS on two threads is not that on one")
        lines.append([case.name, *map(report.duration, (one, two)), report.times(one / two), f"{share:.1%}"])
        if case.k >= 64:
            gains.append(one / two)
            shares.append(share)
    report.table(["Workload", "One thread", "Two threads", "Gain", "Serial share"], lines)
    report.lead_verdict("gain", gains, each=1.8)
    report.limit_verdict("serial share", shares, 0.03, "{:.1%}".format)
