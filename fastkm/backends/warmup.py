"""Small calls that between them reach every kernel that labelling new rows can need.

A kernel compiles once for all shapes, so small stand-ins serve where the real call would be long.
"""

from collections.abc import Iterator

import numpy as np

from fastkm.backends.dense.hamerly import HamerlyLabeller
from fastkm.backends.dense.labeller import Labeller
from fastkm.backends.dense.layout import Layout
from fastkm.backends.dense.narrow import NarrowLabeller
from fastkm.backends.dense.points import SMALL_BATCH, DensePoints
from fastkm.backends.dense.projected import may_pay
from fastkm.backends.dense.screen import starts_in_bytes
from fastkm.backends.dense.tuning import BOX_WIDTH, MAX_TILE_WIDTH
from fastkm.backends.dense.wide import WideLabeller
from fastkm.kernels.threads.limits import WORK_PER_CALL, pool_for
from fastkm.objectives.space import Space

from . import open_source
from .prepared import PreparedCenters

# A batch whose rows meet this many values of centres in all is too large for exact distances alone.
_MANY_VALUES = 1 << 19


def warm_up_dense(prepared: PreparedCenters) -> None:
    space, centers = prepared.space, prepared.centers
    k, d = centers.shape
    pool_for(WORK_PER_CALL)  # Compiles the worker threads.
    for n in 1, SMALL_BATCH + 1 + _MANY_VALUES // (k * d):
        points = open_source(np.broadcast_to(centers[0], (n, d))).bind(space)
        points.nearest(prepared.internal)
    if space.objective.missing == "ignore":
        open_source(np.vstack([centers[0], np.full(d, np.nan)])).bind(space).rss(prepared.internal)
    if space.cutoff is not None:
        open_source(centers[:1]).bind(space).rss(prepared.internal)
    points = open_source(centers[:1]).bind(space)
    for m in 1, min(2, k):
        points.nearest_with_distances(prepared.internal, m, np.float64)
    if isinstance(points, DensePoints):
        points.nearest(prepared.encoded(1))
        for labeller in _labellers(points.layout, k):
            labeller.label(prepared.internal, prepared.internal)
        if may_pay(Layout(np.broadcast_to(centers[0], (2**31, d)), space), k):
            _warm_up_projections()


def _labellers(layout: Layout, k: int) -> Iterator[Labeller]:
    """Which of these runs depends on the number of rows, their order in memory, and how their sizes differ."""
    if layout.d <= 2 * MAX_TILE_WIDTH:
        yield NarrowLabeller(layout, k, keep=False)
    if layout.d > BOX_WIDTH:
        yield HamerlyLabeller(layout, k, keep=False, prune=False)
        for in_bytes in {False, starts_in_bytes(layout, k, keep=False)}:
            labeller = WideLabeller(layout, k, keep=False, prune=False)
            labeller.in_bytes = in_bytes
            yield labeller


def _warm_up_projections() -> None:
    """Principal axes pay only on many rows that lie near a subspace."""
    rng, space = np.random.default_rng(0), Space(np.ones(64))
    flat = np.einsum("ij,jk", rng.random((200_000, 4), np.float32), rng.standard_normal((4, 64), np.float32))
    open_source(flat).bind(space).nearest(space.internal(flat[:1024]))


def warm_up_sparse() -> None:
    """Each row ties between two centres. One row and many rows settle that in different ways."""
    from scipy.sparse import csr_array

    space = Space(np.ones(200))
    centers = space.internal(np.eye(200))
    for dtype in np.float32, np.float64:
        # Reversed columns are unsorted, as a vectoriser's are.
        rows = csr_array(np.eye(200, dtype=dtype) + np.eye(200, k=1, dtype=dtype))[:, np.arange(200)[::-1]]
        for batch in rows[:1], rows:
            points = open_source(batch).bind(space)
            points.nearest(centers)
            points.nearest_with_distances(centers, 2, dtype)
