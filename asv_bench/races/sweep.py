"""Sweep over shapes.

The same-work race on a seeded sample of a grid of d, k, dtype, kind of data and size. Rows and
iterations are set so that a peer takes a fraction of a second, where k and d allow it. In quick cells the
contestants take turns, so that all of them meet a busy machine at its best.
"""

import itertools
import random
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from .. import charts, jobs, report, workloads
from ..arena import Arena
from ..cases import Case, rows
from .same_work import check_agreement

DIMENSIONS = 1, 2, 3, 7, 16, 50, 128, 300, 768, 1536
CLUSTERS = 2, 10, 100, 1000, 5000
VARIANTS = list(itertools.product(("float32", "float64"), ("clustered", "uniform"), ("small", "large")))
FORCED = "fastkm-lloyd", "fastkm-elkan"
BUDGET, REPEAT, ROUNDS = 0.3, 15, 3


def add_arguments(parser: ArgumentParser) -> None:
    explanation = "cells to sample, of 400; 50 visit every d and k once (default: 50)"
    parser.add_argument("--cells", type=int, default=50, metavar="N", help=explanation)
    parser.add_argument("--first-cell", type=int, default=0, metavar="I", help="skip the first I cells")


def row_seconds(d: int, k: int, dtype: str) -> float:
    """A rough model of a peer's time for one row in one iteration. It only sizes the cells."""
    size = d * np.dtype(dtype).itemsize
    return 1e-8 + size / 5e9 + k * (3e-10 + size / 4e11)


def cell(d: int, k: int, dtype: str, kind: str, size: str) -> tuple[Case, int]:
    """Return a cell's data and its number of iterations."""
    large = min(BUDGET / 10 / row_seconds(d, k, dtype), 2e6)
    n = int(max(large, 4 * k) if size == "large" else max(large / 30, 2 * k, 1000))
    iterations = int(np.clip(BUDGET / (n * row_seconds(d, k, dtype)), 2, 25))
    name = f"d{d}-k{k}-{dtype}-{kind}-{size}"
    if kind == "uniform":
        return Case(name, k, workloads.noise, (n, d, dtype)), iterations
    return Case(name, k, workloads.blobs, (n, d, k, dtype)), iterations


def shuffled_grid() -> dict[Case, int]:
    """Every cell, in rounds that each visit every d and k once."""
    rng = random.Random(0)
    shapes = list(itertools.product(DIMENSIONS, CLUSTERS))
    rng.shuffle(shapes)
    orders = {shape: rng.sample(VARIANTS, len(VARIANTS)) for shape in shapes}
    return dict(cell(*shape, *orders[shape][turn]) for turn in range(len(VARIANTS)) for shape in shapes)


def race_cell(arena: Arena, names: list[str], case: Case, iterations: int) -> tuple[dict[str, float], int]:
    results = {}
    for name in names:
        results[name] = arena.fit(name, case, jobs.fixed_fit, repeat=REPEAT, patience=2 * BUDGET, max_iter=iterations)
        # FAISS never stops early, so it gets only as many iterations as convergence took.
        iterations = min(iterations, results[name].n_iter)
    # With few rows per centre, one near-tie or empty cluster moves the RSS further.
    check_agreement(arena, case, results, drift=0.02)
    seconds = {name: result.seconds for name, result in results.items()}
    for name in names * (ROUNDS - 1) * (min(seconds.values()) < BUDGET / 5):
        again, _ = arena.time(name, case, jobs.fixed_fit, repeat=REPEAT, patience=BUDGET / 2, max_iter=iterations)
        seconds[name] = min(seconds[name], again)
    return seconds, iterations


def regret(case: Case, iterations: int) -> float:
    """How much longer "auto" takes than the quicker forced choice."""
    calls = [jobs.fixed_fit(name, rows(case), case.k, max_iter=iterations) for name in ("fastkm", *FORCED)]
    auto, *forced = jobs.in_turns(calls, patience=4 * BUDGET)
    return auto / min(forced) - 1


def draw(path: Path, leads: dict[Case, float]) -> None:
    from matplotlib.colors import LogNorm

    lowest = np.full((len(CLUSTERS), len(DIMENSIONS)), np.nan)
    for case, lead in leads.items():
        place = CLUSTERS.index(case.k), DIMENSIONS.index(case.args[1])
        lowest[place] = np.fmin(lowest[place], lead)
    with charts.panels(path, 1, 1) as (axes,):
        # The colours turn at the target of 2×.
        axes.imshow(lowest, cmap="RdBu", norm=LogNorm(2 / 16, 2 * 16), origin="lower", aspect="auto")
        for (line, column), lead in np.ndenumerate(lowest):
            if not np.isnan(lead):
                colour = "black" if 0.4 < lead < 10 else "white"
                axes.text(column, line, f"{lead:.1f}", ha="center", va="center", color=colour)
        axes.set_xticks(range(len(DIMENSIONS)), DIMENSIONS)
        axes.set_yticks(range(len(CLUSTERS)), CLUSTERS)
        axes.set(xlabel="d", ylabel="k", title="Lowest lead over the faster of scikit-learn and FAISS, ×")


def run(arena: Arena) -> None:
    names = arena.contestants("fastkm", "scikit-learn", "faiss")
    grid = shuffled_grid()
    cases = arena.cases(grid)
    if not arena.options.only:
        cases = cases[arena.options.first_cell :][: arena.options.cells]
    cases.sort(key=lambda case: (case.args[1], case.k))
    seconds, regrets = {}, {}
    for case in cases:
        row, iterations = race_cell(arena, names, case, grid[case])
        seconds[f"{case.name} (n={case.args[0]:,}, {iterations} iterations)"] = row
        regrets[case.name] = arena.call("fastkm", regret, case, iterations)
    report.speed_table("Time", seconds)
    leads = report.leads(seconds, "fastkm")
    report.lead_verdict("fastkm", leads, each=2)
    worst = sorted(regrets, key=regrets.__getitem__, reverse=True)[:5]
    report.table(["Cell", '"auto" over a forced choice'], [[name, f"{regrets[name]:+.0%}"] for name in worst])
    report.limit_verdict('time of "auto" over a forced choice', list(regrets.values()), 0.2, "{:+.0%}".format)
    if arena.options.charts and leads:
        draw(arena.options.charts / "sweep.png", dict(zip(cases, leads, strict=True)))
