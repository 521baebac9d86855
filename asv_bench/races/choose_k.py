"""Choosing k.

`choose_k` over k = 1…50 on 100,000 rows, null reference and table included, against a loop of
scikit-learn's default fits.
"""

from collections.abc import Callable

import numpy as np

from .. import contestants, report, verify, workloads
from ..arena import Arena
from ..cases import Case, rows

N_ROWS = 100_000
CASES = [
    Case(f"{n_blobs}-blobs-d{d}", 50, workloads.blobs, (N_ROWS, d, n_blobs, dtype))
    for n_blobs, d, dtype in [(15, 2, "float64"), (20, 16, "float64"), (10, 64, "float32")]
]
# Two runs that end in the same optimum still differ in the last digits.
SAME_RSS = 1e-9


def sweep(name: str, X: np.ndarray, k: int) -> Callable[[], list[contestants.Fit]]:
    return lambda: [contestants.fit(name, X, each, random_state=0) for each in range(1, k + 1)]


def choose(name: str, X: np.ndarray, k: int) -> Callable[[], np.ndarray]:
    return lambda: contestants.module(name).choose_k(X, range(1, k + 1), random_state=0).table.rss


def run(arena: Arena) -> None:
    seconds, excesses = {}, []
    for case in arena.cases(CASES):
        ours, theirs = arena.time("fastkm", case, choose), arena.time("scikit-learn", case, sweep)
        seconds[case.name] = {"fastkm": ours.seconds, "scikit-learn": theirs.seconds}
        excesses.append(ours.result / [verify.rss(rows(case), fit) for fit in theirs.result] - 1)
    report.speed_table("Time", seconds)
    lines = [
        [name, f"{excess.mean():+.3%}", f"{excess.max():+.4%}", np.count_nonzero(excess > SAME_RSS)]
        for name, excess in zip(seconds, excesses, strict=True)
    ]
    report.table(["RSS against scikit-learn", "Mean", "Worst k", "k with higher RSS"], lines)
    report.lead_verdict("choose_k", report.leads(seconds, "fastkm"), each=5)
    report.limit_verdict("excess RSS at any k", [excess.max() for excess in excesses], SAME_RSS, "{:+.4%}".format)
