"""Default call.

`KMeans(k, random_state=0).fit(X)` in each library. `n_init=10` is the lowest RSS of scikit-learn's
default call over ten seeds.
"""

from argparse import ArgumentParser
from functools import partial
from importlib.metadata import version

import numpy as np

from .. import contestants, jobs, report, verify
from ..arena import Arena
from ..cache import cached
from ..cases import Case, rows

REFERENCE = "n_init=10"


def add_arguments(parser: ArgumentParser) -> None:
    explanation = "skip scikit-learn's ten restarts, which take many minutes until they are cached"
    parser.add_argument("--no-reference", action="store_true", help=explanation)


def restart_rss(case: Case, seed: int) -> np.ndarray:
    fit = contestants.fit("scikit-learn", rows(case), case.k, random_state=seed)
    return np.array(verify.rss(rows(case), fit))


def reference_rss(arena: Arena, case: Case) -> float:
    # One file a restart, so that an interrupted run resumes.
    prefix = f"rss-scikit-learn-{version('scikit-learn')}-{case.name}"
    restart = partial(arena.call, "scikit-learn", restart_rss, case)
    return min(float(cached(f"{prefix}-{seed}", partial(restart, seed))) for seed in range(10))


def run(arena: Arena) -> None:
    names = arena.contestants("fastkm", "scikit-learn", "intelex")
    cases = arena.cases()
    results = {case.name: {name: arena.fit(name, case, jobs.default_fit) for name in names} for case in cases}
    seconds, rss = report.pluck(results, "seconds"), report.pluck(results, "rss")
    if not arena.options.no_reference:
        rss = {case.name: {**rss[case.name], REFERENCE: reference_rss(arena, case)} for case in cases}
    report.speed_table("Time", seconds)
    report.rss_table(rss, REFERENCE)
    report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), each=2, mean=5)
    report.rss_verdict(rss, "fastkm", REFERENCE, 1e-3)
