"""The labeller for a single scan of many centres: principal axes rule out most of them."""

import numpy as np

from fastkm.kernels.dense.frame import FAR, GAIN, ORIGIN, UNDERFLOW
from fastkm.kernels.runtime.host import BYTE_DOT_LANES
from fastkm.kernels.simd.dots import SUMS_IN_16_BITS
from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.kernels.wide.codes import CENTER_LEVELS, ROW_LEVELS
from fastkm.kernels.wide.groups import NORM, OFFSET, SCALE
from fastkm.kernels.wide.projected import BLOCK, N_ROW_TERMS, Projection, Scratch, label_by_projection

from . import tuning
from .grouping import unranked_groups
from .labeller import Labeller
from .layout import Layout
from .screen import starts_in_bytes, word_count

# Of each half of a centre's levels. That leaves a row about as much, if their dot product is to fit in 16 bits.
_CENTER_RUN_NORM = 175


def may_pay(layout: Layout, k: int) -> bool:
    """Whether a scan is long enough to be worth a look at the centres' principal axes."""
    n, d = layout.n, layout.d
    scan, set_up = n * k * d / 32, 6 * d**3 + k * d * (d / 4 + 200)
    return (
        BYTE_DOT_LANES > 0
        and k >= tuning.LEAST_PROJECTED_CLUSTERS
        and d in tuning.PROJECTED_WIDTHS
        and scan > tuning.AXES_PAY * set_up
    )


class ProjectedLabeller:
    """It keeps nothing between calls. Where the axes would not pay, `plain` scans every centre."""

    def __init__(self, layout: Layout, k: int, plain: Labeller) -> None:
        self._layout, self._k, self._plain, self.labels = layout, k, plain, plain.labels
        #: Of the last call, as a share of a plain scan.
        self.cost = 1.0

    def release_buffers(self) -> None:
        self._plain.release_buffers()

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        self.cost = 1.0
        projection = self._plan(centers)
        is_finite = self._plain.label(centers, previous) if projection is None else self.scan(centers, projection)
        self.labels = self._plain.labels
        return is_finite

    def _plan(self, centers: np.ndarray) -> Projection | None:
        """The projection that promises the least work on a few rows."""
        layout, k, d = self._layout, self._k, self._layout.d
        with np.errstate(all="ignore"):
            framed = _in_frame(centers[:, :d], layout)
            rows = _in_frame(layout.values(slice(None, None, -(-layout.n // tuning.TRIAL_ROWS))), layout)
        if not (max(framed.max(), -framed.min()) < 1e15 and np.abs(rows).max() < 1e15):
            return None
        fitted = framed[:: -(-k // tuning.FITTED_CENTERS)]
        axes = np.linalg.eigh(fitted.T @ fitted)[1][:, ::-1]
        costs = _costs(rows.astype(np.float32), framed.astype(np.float32), axes.astype(np.float32))
        width = min(costs, key=costs.__getitem__)
        cost = costs[width] / word_count(d, starts_in_bytes(layout, k, keep=False))
        if cost >= tuning.MOST_PROJECTED_COST:
            return None
        self.cost = cost
        return projection_of(framed, axes[:, : width - 1])

    def scan(self, centers: np.ndarray, projection: Projection) -> bool:
        layout, d, width = self._layout, self._layout.d, len(projection.axes) * LANES
        pool = pool_for(work := layout.n * self._k * d * self.cost / 64)
        n_threads, length = int(pool[SIZE]), round_up(self._k) + 2 * LANES
        order, not_finite = np.arange(self._k, dtype=np.int32), np.zeros(1, np.int64)
        full = unranked_groups(order, LANES, d, in_bytes=True, straight=True)
        scratch = Scratch(
            staged=apart(n_threads, (BLOCK, round_up(d) | LANES), np.float32),
            projected=apart(n_threads, (BLOCK, width), np.float32),
            tile=apart(n_threads, (width // 4 + 2, BLOCK), np.float32),
            full_words=apart(n_threads, (BLOCK, full.straight.shape[1]), np.float32),
            terms=apart(n_threads, (BLOCK, N_ROW_TERMS), np.float64),
            scores=apart(n_threads, (BLOCK, length | LANES), np.float32),  # An odd stride spreads over the cache.
            floats=apart(n_threads, (3, max(round_up(d), length)), np.float32),
            lists=apart(n_threads, (2, length), np.int32),
        )
        for span in spans(-(-layout.n // BLOCK), work, pool):
            label_by_projection(
                pool, layout.rows, centers, layout.space.weights, layout.quick_frame, projection, full,
                scratch, self.labels, not_finite, *span,
            )  # fmt: skip
        return not not_finite[0]


def _costs(rows: np.ndarray, centers: np.ndarray, axes: np.ndarray) -> dict[int, float]:
    """For each width of projection, the work on these rows for one centre, in words of a plain scan."""
    (k, d), squares, costs = centers.shape, _squared_distances(rows, centers), {}
    limits = np.sqrt(np.abs(squares.min(axis=1))) + tuning.TRIAL_ROUNDING * np.linalg.norm(rows, axis=1)
    limits = np.square(limits)[:, None]
    rechecks = np.mean(squares <= limits) * tuning.RECHECK_COST
    for width in {min(round_up(int(share * d)), tuning.MOST_AXES) for share in tuning.AXIS_SHARES}:
        squares = _squared_distances(*(_projections(points, axes[:, : width - 1]) for points in (rows, centers)))
        in_full = np.mean(squares <= limits) * tuning.SURVIVOR_COST + rechecks
        # A float32 product costs about 0.6 of a word.
        costs[width] = float(width / 5 + tuning.FILTER_WORDS + 0.6 * width * d / k + in_full * (d / 4 + 16))
    return costs


def projection_of(framed: np.ndarray, axes: np.ndarray) -> Projection:
    """For centres in the frame, and orthonormal axes that number one less than a multiple of LANES."""
    (k, d), width = framed.shape, axes.shape[1] + 1
    # The first axis has the largest coordinates by far. Mixing the axes lets all of them use the levels alike.
    axes = axes @ np.linalg.qr(np.random.default_rng(0).normal(size=(width - 1, width - 1)))[0]
    panels_of_axes = aligned((width // LANES, round_up(d, 2), LANES), np.float32)
    panels_of_axes[:, :d] = np.pad(axes, ((0, 0), (0, 1))).reshape(d, -1, LANES).swapaxes(0, 1)
    centers = _projections(framed, axes)
    shift = float(np.median(centers[:, -1]))
    centers[:, -1] -= shift

    scales = np.abs(centers).max(axis=1) / CENTER_LEVELS
    if SUMS_IN_16_BITS:
        scales = np.maximum(scales, np.sqrt(_by_half(centers**2).max(axis=1)) / _CENTER_RUN_NORM)
    scales = (scales + UNDERFLOW).astype(np.float32).astype(np.float64)
    levels = np.rint(centers / scales[:, None])
    errors = np.zeros(round_up(k, LANES * LANES))
    errors[:k] = 1.01 * np.linalg.norm(centers - levels * scales[:, None], axis=1) + UNDERFLOW
    terms, starts = aligned((3, round_up(k)), np.float32), -(ROW_LEVELS + 1) * _by_half(levels).astype(np.int32)
    terms[NORM], terms[SCALE, :k] = FAR, -2 * scales
    terms[NORM, :k] = np.square(levels).sum(axis=1) * scales**2
    starts = starts.astype(np.int16, order="C") if SUMS_IN_16_BITS else starts.sum(axis=1, dtype=np.int32)
    terms[OFFSET, :k] = starts.view(np.float32).ravel()
    words = np.pad(levels, ((0, -k % LANES), (0, 0))).astype(np.int8).view(np.float32)
    panels = aligned((len(words) // LANES, width // 4, LANES), np.float32)
    panels[:] = words.reshape(-1, LANES, width // 4).swapaxes(1, 2)
    # Rounding adds at most a half to each of a row's levels.
    run_norm = 32_700 / np.sqrt(_by_half(levels**2).max() + 1) - np.sqrt(width / 8) if SUMS_IN_16_BITS else np.inf
    return Projection(
        panels_of_axes, shift, panels, terms, errors.reshape(-1, LANES).max(axis=1).astype(np.float32), float(run_norm)
    )


def _by_half(values: np.ndarray) -> np.ndarray:
    """[point, half]: the sum of the first two values of each word, and that of the other two."""
    return np.einsum("iwhj->ih", values.reshape(len(values), -1, 2, 2))


def _in_frame(values: np.ndarray, layout: Layout) -> np.ndarray:
    offsets = values - layout.frame[ORIGIN, : layout.d]
    offsets *= layout.frame[GAIN, : layout.d]
    return offsets


def _projections(framed: np.ndarray, axes: np.ndarray) -> np.ndarray:
    result = np.empty((len(framed), axes.shape[1] + 1), framed.dtype)
    coordinates = result[:, :-1] = framed @ np.ascontiguousarray(axes)
    left_out = np.einsum("ij,ij->i", framed, framed) - np.einsum("ij,ij->i", coordinates, coordinates)
    result[:, -1] = np.sqrt(np.maximum(left_out, 0))
    return result


def _squared_distances(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    squares = (-2 * rows) @ centers.T
    squares += np.einsum("ij,ij->i", centers, centers)
    squares += np.einsum("ij,ij->i", rows, rows)[:, None]
    return squares
