"""One fit from start to end: seed, search, finish on all rows, and keep the best restart."""

import numpy as np

from ..data.base import LocalPoints, Points
from ..driver import Rules, Run, converge
from ..progress import Reporter
from ..seeding import METHODS
from ..seeding.sample import draw_sample, importance_sample, sample_size
from .refine import refine


def best_run(
    points: Points,
    k: int,
    starts: list,
    rules: Rules,
    effort: str,
    rng: np.random.Generator,
    reporter: Reporter,
) -> Run:
    """A start is the name of a seeding method, or a function that gives centres."""
    space, best = points.space, None
    if isinstance(starts[0], str) or effort != "plain":
        size = sample_size(k)
        sample = draw_sample(points, size, rng) if starts[0] == "random" else importance_sample(points, k, size, rng)
    for restart, start in enumerate(starts):
        centers = space.admissible(METHODS[start](sample.points, k, rng)) if isinstance(start, str) else start()
        observe, run = reporter.observer(restart), None
        if effort != "plain":
            local: LocalPoints = sample.points
            first = converge(local.assigner(k), centers, space, rules, observe if local is points else None)
            found = refine(local, first, rules, rng, effort) if first.stop_reason in ("labels", "centers") else first
            centers, run = found.centers, first if found is first and local is points else None
        run = run or converge(points.assigner(k), centers, space, rules, observe)
        if best is None or run.rss < best.rss:
            best = run
        if run.stop_reason in ("callback", "inertia"):
            break
    assert best is not None
    return best
