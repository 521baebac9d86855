"""Threads.

The same-work call on one thread and on two. The serial share is what Amdahl's law implies, so it
also counts waiting for memory; the targets cover the compute-bound workloads, those with k ≥ 64.
"""

from functools import partial

from .. import jobs, machine, report
from ..arena import Arena, Result
from ..cases import Case
from .same_work import ITERATIONS

ROUNDS = 3


def serial_share(gain: float) -> float:
    return max(0, 2 / gain - 1)


def timings(arena: Arena, name: str, case: Case) -> tuple[Result, Result]:
    """The best of each, taken in turns, since a shared machine changes pace within seconds."""
    fit = partial(arena.fit, name, case, jobs.fixed_fit, max_iter=ITERATIONS, patience=0.3)
    ones, twos = zip(*((fit(n_threads=1), fit(n_threads=2)) for _ in range(ROUNDS)), strict=True)
    return min(ones), min(twos)


def run(arena: Arena) -> None:
    if machine.cores() < 2:
        print("This race needs two cores.\n")
        return
    lines, gains = [], []
    for case in arena.cases():
        for name in arena.contestants("fastkm"):
            one, two = timings(arena, name, case)
            arena.check(one.rss == two.rss, f"{case.name}: RSS {one.rss} on one thread, {two.rss} on two")
            gain = one.seconds / two.seconds
            durations = map(report.duration, (one.seconds, two.seconds))
            lines.append([case.name, *durations, report.times(gain), f"{serial_share(gain):.1%}"])
            if case.k >= 64:
                gains.append(gain)
    report.table(["Workload", "One thread", "Two threads", "Gain", "Serial share"], lines)
    report.lead_verdict("gain", gains, each=1.8)
    report.limit_verdict("serial share", list(map(serial_share, gains)), 0.03, "{:.1%}".format)
