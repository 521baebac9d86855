"""The labeller for a single scan of many centres: principal axes rule out most groups of them, for the wide kernel."""

import numpy as np

from fastkm.kernels.dense.frame import GAIN, ORIGIN
from fastkm.kernels.dense.rows import view_rows
from fastkm.kernels.runtime.host import BYTE_DOT_LANES
from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.simd.vector import BATCH, LANES
from fastkm.kernels.threads.limits import WORK_PER_CALL, pool_for
from fastkm.kernels.threads.parallel import SIZE
from fastkm.kernels.wide import projected
from fastkm.kernels.wide import scan as wide
from fastkm.kernels.wide.bounds import Bounds
from fastkm.kernels.wide.candidates import CANDIDATE_SLOTS, MAX_BLOCK, N_COUNTS, NOT_FINITE
from fastkm.kernels.wide.projected import Projection, Scratch
from fastkm.kernels.wide.row_codes import Codes

from . import tuning
from .grouping import group_centers, new_groups
from .labeller import Labeller
from .layout import Layout
from .screen import code_width, loss_of_bytes, starts_in_bytes, word_count

# The bounds of one kernel call take at most this much memory.
_BOUND_BYTES = 1 << 24


def may_pay(layout: Layout, k: int) -> bool:
    """Whether a scan is long enough to be worth a look at the centres' principal axes."""
    n, d = layout.n, layout.d
    scan, set_up = n * k * d / 32, 6 * d**3 + k * d * (d / 4 + 200)
    return (
        BYTE_DOT_LANES > 0
        and k >= tuning.LEAST_PROJECTED_CLUSTERS
        and d >= tuning.LEAST_PROJECTED_WIDTH
        and scan > tuning.AXES_PAY * set_up
    )


class ProjectedLabeller:
    """It keeps nothing between calls. Where the axes would not pay, `plain` scans every centre."""

    def __init__(self, layout: Layout, k: int, plain: Labeller) -> None:
        self._layout, self._k, self._plain, self.labels = layout, k, plain, plain.labels
        #: Of the last call, as a share of a plain scan.
        self.cost = 1.0
        self.in_bytes = starts_in_bytes(layout, k, keep=False)
        self._n_words = word_count(layout.d, self.in_bytes)
        self._group_size = round_up(
            max(
                tuning.PROJECTED_GROUP_WORDS // word_count(layout.d, True),
                -(-k // tuning.MOST_PROJECTED_GROUPS),
                2 * LANES,
            )
            // 2
        )

    def release_buffers(self) -> None:
        self._plain.release_buffers()

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        self.cost = 1.0
        plan = self._plan(centers)
        is_finite = self._plain.label(centers, previous) if plan is None else self.scan(centers, *plan)
        self.labels = self._plain.labels
        return is_finite

    def _plan(self, centers: np.ndarray) -> tuple[Projection, np.ndarray] | None:
        """The projection that promises the least work on a few rows, and the order of the centres in their groups."""
        layout, k, d, size = self._layout, self._k, self._layout.d, self._group_size
        with np.errstate(all="ignore"):
            framed = _in_frame(centers[:, :d], layout)
            rows = _in_frame(layout.values(slice(None, None, -(-layout.n // tuning.TRIAL_ROWS))), layout)
        if not (max(framed.max(), -framed.min()) < 1e15 and np.abs(rows).max() < 1e15):
            return None
        fitted = framed[:: -(-k // tuning.FITTED_CENTERS)]
        axes = np.linalg.eigh(fitted.T @ fitted)[1][:, ::-1]
        widths = sorted({round_up(int(share * d)) for share in tuning.AXIS_SHARES})
        order = group_centers(_projections(framed, axes[:, : widths[len(widths) // 2] - 1]).astype(np.float32), size)
        costs = {width: self._cost(rows, framed, axes[:, : width - 1], order) for width in widths}
        width = min(widths, key=costs.__getitem__)
        if costs[width] >= tuning.MOST_PROJECTED_COST:
            return None
        self.cost = costs[width]
        return projection_of(framed, axes[:, : width - 1]), order

    def _cost(self, rows: np.ndarray, framed: np.ndarray, axes: np.ndarray, order: np.ndarray) -> float:
        """The words that would be scored for these rows, over those of a plain scan."""
        size, width = self._group_size, axes.shape[1] + 1
        near, far = _projections(rows, axes).astype(np.float32), _projections(framed, axes)[order].astype(np.float32)
        squares = near @ far.T
        squares *= -2
        squares += np.einsum("ij,ij->i", far, far)
        lowest = np.minimum.reduceat(squares, np.arange(0, self._k, size), axis=1)
        guessed = order[np.minimum(lowest.argmin(axis=1)[:, None] * size + np.arange(size), self._k - 1)]
        upper = np.array(
            [np.square(framed[group] - row).sum(axis=1).min() for row, group in zip(rows, guessed, strict=True)]
        )
        survivors = np.mean(
            lowest <= (upper * (1 + tuning.TRIAL_ROUNDING) ** 2 - np.einsum("ij,ij->i", near, near))[:, None]
        )
        # A float32 product costs about as much as half a word.
        words = width / 4 + tuning.GROUP_OVERHEAD_WORDS / size + width * self._layout.d / (2 * self._k)
        return float(survivors + words / self._n_words)

    def scan(self, centers: np.ndarray, projection: Projection, order: np.ndarray) -> bool:
        """Label all rows, a stretch at a time: first their bounds, and then the groups that those leave open."""
        layout, size, width = self._layout, self._group_size, projection.axes.shape[1]
        n_groups, row_work = -(-self._k // size), self._k * self._n_words / (3 * LANES)
        pool = pool_for(layout.n * row_work)
        n_threads, block = (
            int(pool[SIZE]),
            round_up(min(MAX_BLOCK, max(128, tuning.BLOCK_BYTES // (4 * self._n_words)))),
        )
        n_blocks = n_threads * max(
            4, int(min(_BOUND_BYTES / (4 * n_groups), 2 * WORK_PER_CALL / row_work) / (block * n_threads))
        )
        bounds = Bounds(
            aligned((n_blocks, block), np.float32), aligned((n_blocks, n_groups, block), np.float32), True, True
        )
        narrow, scratch = (
            new_groups(order, size, width, in_bytes=True),
            Scratch(
                apart(n_threads, (BATCH, round_up(layout.d)), np.float32),
                apart(n_threads, (BATCH, width), np.float32),
                apart(n_threads, (block + LANES, code_width(width, True)), np.float32),
            ),
        )
        groups = codes = None
        wide_scratch = apart(n_threads, (2, max(round_up(layout.d) + LANES, CANDIDATE_SLOTS)), np.float32)
        candidates, counts = (
            np.empty((n_threads, block * CANDIDATE_SLOTS), np.int32),
            apart(n_threads, (N_COUNTS,), np.int64),
        )
        for start in range(0, layout.n, n_blocks * block):
            if groups is None or groups.in_bytes != self.in_bytes:
                groups, n_slots = new_groups(order, size, layout.d, self.in_bytes), LANES + n_threads * block
                words = aligned((n_slots, code_width(layout.d, self.in_bytes)), np.float32)
                codes = Codes(words, aligned((3, n_slots), np.float32), kept=False, ready=False, in_bytes=self.in_bytes)
            stretch, labels = slice(start, start + n_blocks * block), self.labels[start:]
            rows = view_rows(layout.X[stretch], layout.space.unit, layout.factors[stretch])
            projected.bound_by_projection(pool, rows, layout.quick_frame, projection, narrow, scratch, bounds, labels)
            wide.label_by_groups(
                pool, rows, centers, centers, layout.space.weights, layout.quick_frame, groups, codes, bounds,
                wide_scratch, candidates, labels, counts, 0, -(-rows.n // block),
            )  # fmt: skip
            if self.in_bytes and loss_of_bytes(layout, counts[:, :N_COUNTS].sum(axis=0).tolist(), size, False) > 0:
                self.in_bytes = False
        return not counts[:, NOT_FINITE].any()


def projection_of(framed: np.ndarray, axes: np.ndarray) -> Projection:
    """For centres in the frame, and orthonormal axes that number one less than a multiple of LANES."""
    # The first axis has the largest coordinates by far. Mixing the axes lets all of them use the levels alike.
    axes = axes @ np.linalg.qr(np.random.default_rng(0).normal(size=(axes.shape[1],) * 2))[0]
    centers = _projections(framed, axes)
    shift = float(np.median(centers[:, -1]))
    centers[:, -1] -= shift
    padded, unit_frame = aligned((len(axes), centers.shape[1]), np.float32), np.zeros((2, centers.shape[1]))
    padded[:, :-1], unit_frame[GAIN] = axes, 1
    return Projection(padded, shift, centers, unit_frame)


def _in_frame(values: np.ndarray, layout: Layout) -> np.ndarray:
    offsets = values - layout.frame[ORIGIN, : layout.d]
    offsets *= layout.frame[GAIN, : layout.d]
    return offsets


def _projections(framed: np.ndarray, axes: np.ndarray) -> np.ndarray:
    result = np.empty((len(framed), axes.shape[1] + 1))
    coordinates = result[:, :-1] = framed @ np.ascontiguousarray(axes)
    left_out = np.einsum("ij,ij->i", framed, framed) - np.einsum("ij,ij->i", coordinates, coordinates)
    result[:, -1] = np.sqrt(np.maximum(left_out, 0))
    return result
