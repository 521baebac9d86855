"""One fit from start to end: seed, search, finish on all rows, and keep the best restart."""

import numpy as np

from ..data.base import LocalPoints, Points
from ..driver import Rules, Run, converge
from ..progress import Reporter
from ..seeding import METHODS
from ..seeding.sample import importance_sample, sample_size, search_sample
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
        sample = search_sample(points, size, rng) if starts[0] == "random" else importance_sample(points, k, size, rng)
        if sample.is_whole and sample.points.n == points.n and isinstance(points, LocalPoints):
            points = sample.points  # The same rows, perhaps in the other storage.
    for restart, start in enumerate(starts):
        centers = space.admissible(METHODS[start](sample.points, k, rng)) if isinstance(start, str) else start()
        observe, run = reporter.observer(restart), None
        if effort != "plain":
            local: LocalPoints = sample.points
            if local.is_sparse:
                from .hartigan import improve_start  # Most fits need not import scipy.sparse.

                centers = improve_start(local, centers, rng, effort)
            first = converge(local.assigner(k), centers, space, rules, observe if local is points else None)
            # After Hartigan's moves, splitting and merging gains little, and it costs k * d a step.
            search = first.stop_reason in ("labels", "centers") and (effort == "best" or not local.is_sparse)
            found = refine(local, first, rules, rng, effort) if search else first
            centers, run = found.centers, first if found is first and local is points else None
        run = run or converge(points.assigner(k), centers, space, rules, observe)
        if best is None or run.rss < best.rss:
            best = run
        if run.stop_reason in ("callback", "inertia"):
            break
    assert best is not None
    return best
