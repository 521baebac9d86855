"""Natural breaks.

The optimal classes of a million values, against `ckmeans`, which is optimal too and gives no labels.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .. import contestants, report
from ..arena import Arena
from ..cases import Case

contestants.CONTESTANTS["ckmeans"] = contestants.Contestant("ckmeans", "ckmeans")


def values(distribution: str) -> np.ndarray:
    return getattr(np.random.default_rng(0), distribution)(size=1_000_000)


CASES = [Case(f"{name}{k}", k, values, (name,)) for name in ("uniform", "lognormal") for k in (7, 50)]


class Classes(list):
    """The sorted values of each class, as `ckmeans` gives them."""

    @property
    def inertia(self) -> float:
        return sum(len(part) * part.var() for part in self)


def solve(name: str, x: np.ndarray, k: int) -> Callable[[], object]:
    library = contestants.module(name)
    return partial(library.breaks, x, k) if name == "fastkm" else lambda: Classes(library.ckmeans(x, k))


def run(arena: Arena) -> None:
    seconds = {}
    for case in arena.cases(CASES):
        timings = {name: arena.time(name, case, solve) for name in arena.contestants("fastkm", "ckmeans")}
        rss = {name: timing.result.inertia for name, timing in timings.items()}
        arena.check(rss.get("fastkm", 0) <= min(rss.values()) * (1 + 1e-9), f"{case.name} is not optimal: {rss}")
        seconds[case.name] = {name: timing.seconds for name, timing in timings.items()}
    report.speed_table("Time", seconds)
    report.lead_verdict("breaks", report.leads(seconds, "fastkm"), each=3)
