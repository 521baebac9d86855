"""A busy machine.

The default call with all threads against `n_threads=1`: beside as many busy processes as there are cores, and with
twice as many fits at once. Times are means, since a stall is rare but long. The two settings take turns.
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from statistics import mean

from .. import contestants, machine, report
from ..arena import Arena
from ..cases import WORKLOADS, Case, rows
from ..worker import Worker

NAMES = "pixels", "cities", "table", "fashion10", "patches"
ROUNDS, SECONDS = 3, 1.5


def mean_seconds(case: Case, n_threads: int | None, seconds: float) -> float:
    X, count, start = rows(case), 0, time.perf_counter()
    while not count or time.perf_counter() - start < seconds:
        contestants.fit("fastkm", X, case.k, random_state=0, n_threads=n_threads)
        count += 1
    return (time.perf_counter() - start) / count


def in_turns(workers: list[Worker], case: Case) -> tuple[float, float]:
    """Seconds a fit on one thread and on all, while all the workers fit at once."""
    with ThreadPoolExecutor(len(workers)) as pool:

        def at_once(n_threads: int | None, seconds: float) -> float:
            return mean(pool.map(lambda worker: worker.call(mean_seconds, case, n_threads, seconds), workers))

        at_once(None, 0)
        one, many = zip(*((at_once(1, SECONDS), at_once(None, SECONDS)) for _ in range(ROUNDS)), strict=True)
    return mean(one), mean(many)


def run(arena: Arena) -> None:
    lines, ratios = [], []
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(arena.env))) for _ in range(2 * machine.cores())]
        for case in arena.cases(WORKLOADS[name] for name in NAMES):
            with ExitStack() as others:
                for _ in range(machine.cores()):
                    process = others.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
                    others.callback(process.kill)
                pairs = [in_turns(workers[:1], case)]
            pairs.append(in_turns(workers, case))
            ratios += [many / one for one, many in pairs]
            cells = [(report.duration(one), report.times(many / one)) for one, many in pairs]
            lines.append([case.name, *cells[0], *cells[1]])
    report.table(["Workload", "Beside busy processes: one thread", "All", "Fits at once: one thread", "All"], lines)
    report.limit_verdict("time on all threads over that on one", ratios, 1.3, report.times)
