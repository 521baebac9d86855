"""The mini-batch trainer: grow the centres by splits, relocate them while that pays, and lengthen their memory.

The moving averages, and the test of a split's gain against a removal's cost, follow e-means (Bessa et al., 2026,
arXiv 2611.09501).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.backends.dense.points import DensePoints, DenseSource
from fastkm.backends.dense.screen import code_width
from fastkm.core.memory import sample_bytes
from fastkm.core.validation import weights_for_kernels
from fastkm.fitting.driver import Rules
from fastkm.fitting.efforts import Effort, Training
from fastkm.fitting.sampling import coreset_sampler, pilot
from fastkm.kernels.dense.frame import GAIN, ORIGIN
from fastkm.kernels.simd.memory import round_up
from fastkm.objectives.space import Space

from .encoding import EncodedSample, encode_sample
from .learner import Learner
from .prices import Prices
from .splits import fill_empty_clusters, split_clusters

#: Chooses k centres among points in memory.
Seeding = Callable[[LocalPoints, int, np.random.Generator], np.ndarray]

_PILOT_ROWS = 256
# The sample is so large that a few rough centres are enough to draw it.
_ROUGH_CENTERS = 16
# Narrower rows have too few features to average out the rounding to 8 bits, and wider ones could overflow the sums.
_COARSE_WIDTHS = range(24, 1 << 15)
# Levels resolve the clusters if the RSS is this many times what their rounding accounts for.
_RESOLUTION = 100
# They lose a column whose variance is below this many times that of the rounding.
_FAINT = 25
# Beside its levels, a sampled row takes this much.
_BYTES_PER_ROW = 64
# However little memory that leaves, the sample has this many rows for each cluster.
_LEAST_ROWS_PER_CLUSTER, _LEAST_ROWS_PER_CLUSTER_IN_BLOCKS = 32, 256
_SEEDING_ROWS_PER_SEED = 32
_BATCH_ROWS_PER_CLUSTER, _MOST_BATCHES = 24, 16
# The share of a pass that a centre remembers. A short memory shakes the centres out of shallow optima.
_GROWING_MEMORY, _SHORT_MEMORY, _LONG_MEMORY = 0.15, 0.07, 0.8
# A pass that lowers the RSS by less than this share uses up patience.
_STALLED = 2e-3
# A pass is repeated if the relocations after it promise this share of the RSS.
_WORTH_REPEATING, _MOST_REPEATS = 0.02, 40


class Trained(NamedTuple):
    centers: np.ndarray
    #: The batches that it learned from, and their rows in all.
    n_steps: int
    n_rows: int
    #: In internal units, if there were limits on the sizes.
    prices: np.ndarray | None


def train(
    points: Points,
    k: int,
    seeding: Seeding,
    effort: Effort,
    rules: Rules,
    rng: np.random.Generator,
    size_range: tuple[float, float] | None = None,
) -> Trained | None:
    """Centres for at least two clusters. None for rows that are mostly zeros, or whose clusters 16 bits blur.

    `size_range` limits the sizes, as multiples of the mean. It gives None too if prices cannot bring them near it.
    """
    plan = effort.training
    assert plan is not None
    space, bulk = points.space, pilot(points, _PILOT_ROWS, rng)
    if not isinstance(bulk, DensePoints):
        return None
    unit_length = space.objective.normalizes_rows
    frame = bulk.layout.frame_with(1.0 if unit_length else None)
    frame[ORIGIN] *= not unit_length
    least_shift = rules.shift * _zoom(frame, space) ** 2 if plan.stops_by_tol else 0.0
    for coarse in (True, False) if space.d in _COARSE_WIDTHS else (False,):
        size = _sample_size(points, k, plan, coarse)
        sample = encode_sample(points, coreset_sampler(points, _ROUGH_CENTERS, size, rng), frame, coarse)
        prices = None if size_range is None else Prices(*size_range)
        training = _Training(sample, k, plan, effort.relocates, least_shift, prices)
        learner = training.run(seeding, unit_length, rng) if sample.n >= k and training.is_affordable else None
        if learner is not None:
            centers = _centers_of(learner, points, frame, rules.variances)
            internal_prices = None if prices is None else prices.of(learner) / _zoom(frame, space) ** 2
            return Trained(centers, training.n_steps, training.n_rows, internal_prices)
        if training.is_unbalanced:
            break
        del sample, training
    return None


def _centers_of(learner: Learner, points: Points, frame: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Its means, back from the frame. A column that hardly counts has left no trace in the levels.

    In memory, such columns get their means from the rows themselves, which spares an iteration on all rows.
    """
    space, sample, gains = points.space, learner.sample, frame[GAIN]
    centers = np.divide(learner.codebook.means, gains, out=np.zeros(learner.codebook.means.shape), where=gains > 0)
    centers += frame[ORIGIN]
    rounding = sample.noise / (sample.rows.weights.sum(dtype=np.float64) * space.d)
    faint = np.flatnonzero((variances > 0) & (variances * gains[: len(variances)] ** 2 < _FAINT * rounding))
    if len(faint) and isinstance(points, DensePoints):
        totals = points.totals_of(sample.indices, learner.assignment.labels, centers)
        filled = np.flatnonzero(totals.counts)
        centers[np.ix_(filled, faint)] = totals.sums[..., faint].sum(axis=1)[filled] / totals.weights[filled, None]
    return space.project_centers(centers)


def _zoom(frame: np.ndarray, space: Space) -> float:
    """A distance in the frame over that in the space."""
    return frame[GAIN].max() / math.sqrt(space.weights.max())


def _sample_size(points: Points, k: int, plan: Training, coarse: bool) -> int:
    """It depends on the shape and the storage alone, never on the free memory."""
    spare, least = sample_bytes(), _LEAST_ROWS_PER_CLUSTER_IN_BLOCKS
    if points.row_bytes:
        spare, least = sample_bytes(points.n, points.row_bytes), _LEAST_ROWS_PER_CLUSTER
    affordable = spare // (4 * code_width(points.space.d, coarse) + _BYTES_PER_ROW)
    wanted = max(plan.rows_per_cluster * k, plan.least_rows)
    # A sample of over two thirds of the rows would grow to all of them.
    return min(wanted, max(affordable if affordable >= points.n_positive else affordable * 2 // 3, least * k))


class _Training:
    """One training on one encoded sample."""

    def __init__(
        self, sample: EncodedSample, k: int, plan: Training, relocates: bool, least_shift: float, prices: Prices | None
    ) -> None:
        self._relocates, self._prices, self.is_unbalanced = relocates, prices, False
        self.sample, self._k, self._plan, self._least_shift = sample, k, plan, least_shift
        self._n_neighbours = min(plan.neighbours, round_up(k))
        self._n_seeds = min(k, self._n_neighbours)
        self._n_doublings = math.ceil(math.log2(k / self._n_seeds))
        self.n_steps = self.n_rows = 0

    @property
    def _passes_left(self) -> int:
        return (self._plan.most_rows - self.n_rows) // self.sample.n

    @property
    def is_affordable(self) -> bool:
        return self._passes_left > self._n_doublings

    def run(self, seeding: Seeding, spherical: bool, rng: np.random.Generator) -> Learner | None:
        """The trained centres, or None as soon as the levels turn out too coarse for them."""
        plan, seeds = self._plan, self._seeds(seeding, rng)
        learner = Learner(self.sample, seeds, self._k, self._n_neighbours, spherical, rng)
        for doubling in range(1, self._n_doublings + 1):
            if not self._resolves(self._pass(learner, _GROWING_MEMORY)):
                return None
            goal = round(self._n_seeds * (self._k / self._n_seeds) ** (doubling / self._n_doublings))
            split_clusters(learner, min(goal - learner.k, learner.k), self._relocates, plan.evenness)
        n_passes = max(plan.least_passes, round(plan.passes_per_doubling * math.log2(self._k / 64)))
        memories = np.geomspace(_SHORT_MEMORY, _LONG_MEMORY, n_passes)
        place, previous, n_stalled, n_repeats = 0, np.inf, 0, 0
        while self._passes_left > 1:
            before, first_step = learner.codebook.means.copy() if self._least_shift else None, self.n_steps
            rss = self._pass(learner, memories[min(place, n_passes - 1)])
            self.is_unbalanced = self._prices is not None and self._prices.have_failed(learner, place / n_passes)
            if self.is_unbalanced or not self._resolves(rss):
                return None
            n_stalled, previous = n_stalled + (self.n_steps - first_step) * (rss > previous * (1 - _STALLED)), rss
            if place + 1 >= n_passes and n_stalled >= plan.patience:
                break
            if before is not None and np.square(learner.codebook.means - before).sum() <= self._least_shift:
                break
            # Prices would need many passes to recover from a relocation.
            gain = split_clusters(learner, 0, self._relocates and self._prices is None, plan.evenness)
            # A cluster is split once in a pass, so one that holds many groups of rows needs more passes.
            repeats = gain > _WORTH_REPEATING * rss and n_repeats < _MOST_REPEATS
            place, n_repeats = place + (not repeats), n_repeats + repeats
        if not self._resolves(self._pass(learner, 0.0)):
            return None
        fill_empty_clusters(learner)
        return learner

    def _pass(self, learner: Learner, memory: float) -> float:
        batch_rows = max(_BATCH_ROWS_PER_CLUSTER * learner.k, self._plan.least_batch)
        n_batches = min(max(1, round(self.sample.n / batch_rows)), _MOST_BATCHES) if memory else 1
        self.n_steps, self.n_rows = self.n_steps + n_batches, self.n_rows + self.sample.n
        learner.update_neighbours()
        if self._prices is None:
            return learner.run_pass(n_batches, memory)
        return self._prices.run_pass(learner, n_batches, memory)

    def _resolves(self, rss: float) -> bool:
        return _RESOLUTION * self.sample.noise < rss < np.inf

    def _seeds(self, seeding: Seeding, rng: np.random.Generator) -> np.ndarray:
        rows, weights = self.sample.draw(_SEEDING_ROWS_PER_SEED * self._n_seeds, rng)
        source = DenseSource(self.sample.values(rows))
        source.sample_weight = weights_for_kernels(weights)
        return seeding(source.bind(Space(np.ones(self.sample.d))), self._n_seeds, rng)[:, : self.sample.d]
