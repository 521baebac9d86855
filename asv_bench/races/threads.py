"""Threads.

The same-work call on one thread and on two. The serial share is what Amdahl's law implies, so it
also counts waiting for memory; the targets cover the compute-bound workloads, those with k ≥ 64.
"""

from .. import jobs, machine, report
from ..arena import Arena
from .same_work import ITERATIONS


def serial_share(gain: float) -> float:
    return max(0, 2 / gain - 1)


def run(arena: Arena) -> None:
    if machine.cores() < 2:
        print("This race needs two cores.\n")
        return
    lines, gains = [], []
    for case in arena.cases():
        for name in arena.contestants("fastkm"):
            one, two = (arena.fit(name, case, jobs.fixed_fit, max_iter=ITERATIONS, n_threads=n) for n in (1, 2))
            arena.check(one.rss == two.rss, f"{case.name}: RSS {one.rss} on one thread, {two.rss} on two")
            gain = one.seconds / two.seconds
            durations = map(report.duration, (one.seconds, two.seconds))
            lines.append([case.name, *durations, report.times(gain), f"{serial_share(gain):.1%}"])
            if case.k >= 64:
                gains.append(gain)
    report.table(["Workload", "One thread", "Two threads", "Gain", "Serial share"], lines)
    report.lead_verdict("gain", gains, each=1.8)
    report.limit_verdict("serial share", list(map(serial_share, gains)), 0.03, "{:.1%}".format)
