"""Greedy k-means++ alone.

Median time and mean cost of `kmeans_plusplus`. Slow cases use fewer seeds; they have many centres,
so their cost varies little.
"""

import time
from collections.abc import Callable
from statistics import geometric_mean, mean, median
from typing import NamedTuple

import numpy as np

from .. import contestants, report, verify
from ..arena import Arena
from ..cases import Case, rows

PATIENCE = 4.0


class Seeding(NamedTuple):
    seconds: float
    cost: float
    seeds: int


def seed_centers(name: str, X: np.ndarray, k: int, *, seed: int) -> Callable[[], np.ndarray]:
    kmeans_plusplus = contestants.module(name).kmeans_plusplus
    return lambda: kmeans_plusplus(X, k, random_state=seed)[0]


def over_seeds(arena: Arena, name: str, case: Case) -> Seeding:
    times, costs, deadline = [], [], None
    for seed in range(arena.options.seeds):
        seconds, centers = arena.time(name, case, seed_centers, repeat=1, seed=seed)
        arena.check(len(centers) == case.k, f"{name} on {case.name}: {len(centers)} centres")
        # Counted from the first timed call, so that loading and compiling cost no seeds.
        deadline = deadline or time.perf_counter() - seconds + PATIENCE
        times.append(seconds)
        costs.append(verify.cost(rows(case), centers))
        if time.perf_counter() > deadline:
            break
    return Seeding(median(times), mean(costs), len(costs))


def run(arena: Arena) -> None:
    names = arena.contestants("fastkm", "scikit-learn")
    results = {case.name: {name: over_seeds(arena, name, case) for name in names} for case in arena.cases()}
    seconds = report.pluck(results, "seconds")
    report.speed_table("Time", seconds)
    report.grid_table("Mean cost (seeds)", results, lambda cell: f"{cell.cost:.5g} ({cell.seeds})")
    report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), mean=10)
    if savings := report.leads(report.pluck(results, "cost"), "fastkm"):
        gap = 1 / geometric_mean(savings) - 1
        report.verdict("the same mean cost, within 1%", f"{gap:+.2%} in geometric mean", gap <= 0.01)
