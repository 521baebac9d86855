"""Growth.

Time per iteration over 10 iterations, whole call included, on uniform noise and on ten times as many rows.
The smaller is large enough that its float32 copy does not stay in the cache either.
"""

from dataclasses import replace

from .. import jobs, report, workloads
from ..arena import Arena
from ..cases import Case

CASES = [
    Case("d4", 64, workloads.noise, (4_000_000, 4, "float64")),
    Case("d16", 8, workloads.noise, (1_000_000, 16, "float64")),
    Case("d128", 256, workloads.noise, (125_000, 128, "float32")),
]


def per_iteration(arena: Arena, name: str, case: Case) -> float:
    seconds, fit = arena.time(name, case, jobs.fixed_fit, max_iter=10)
    return seconds / fit.n_iter


def run(arena: Arena) -> None:
    lines, ratios = [], []
    for case in arena.cases(CASES):
        n, d, dtype = case.args
        for name in arena.contestants("fastkm"):
            small = per_iteration(arena, name, case)
            large = per_iteration(arena, name, replace(case, args=(10 * n, d, dtype)))
            ratios.append(large / small)
            shape = f"{n:,} × {d}, {dtype}, k={case.k}"
            lines.append([shape, *map(report.duration, (small, large)), report.times(ratios[-1])])
    report.table(["Shape", "n rows", "10 n rows", "Ratio"], lines)
    report.limit_verdict("ratio", ratios, 11, report.times)
