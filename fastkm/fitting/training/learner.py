"""Centres that learn from an encoded sample, with the index that finds a row's candidates among them."""

import math
from collections.abc import Callable

import numpy as np

from fastkm.backends.dense.grouping import new_groups
from fastkm.backends.dense.screen import code_width
from fastkm.kernels.dense.frame import FAR
from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.kernels.training import codebook
from fastkm.kernels.training import passes as training
from fastkm.kernels.training.codebook import N_NEAR, Assignment, Codebook
from fastkm.kernels.training.neighbours import Round, improve_neighbours
from fastkm.kernels.training.passes import Batch, Schedule
from fastkm.kernels.wide import ranking
from fastkm.kernels.wide.groups import MARK, NORM, Groups

from .encoding import EncodedSample

# The farther centres take turns in the lists of neighbours, which come round again within so many passes.
_MOST_TURNS = 8
_MOST_DRAWN = 256
# Among the farther centres, a distance is divided by this power of how isolated the other centre is.
_ISOLATION_POWER = 0.7
# An axis has many features to learn from few rows, so it remembers a whole pass.
_AXIS_MEMORY = 1.0


class Learner:
    """It has room for `capacity` centres, of which the first `k` exist. One list of neighbours must hold the seeds."""

    def __init__(
        self,
        sample: EncodedSample,
        seeds: np.ndarray,
        capacity: int,
        n_neighbours: int,
        spherical: bool,
        rng: np.random.Generator,
    ) -> None:
        self.sample, self.k, self.rng, self._spherical = sample, len(seeds), rng, spherical
        width, k = round_up(sample.d), len(seeds)
        self.codebook = book = Codebook(
            means=aligned((capacity, width), np.float32),
            axes=aligned((capacity, width), np.float32),
            words=aligned((capacity + 3, code_width(sample.d, sample.in_bytes)), np.float32),  # Loads run past a row.
            neighbours=np.full((capacity, n_neighbours), capacity, np.int32),
            twins=np.arange(capacity + 1, dtype=np.int32),
            statistics=aligned((capacity, codebook.N_STATISTICS), np.float64),
        )
        book.means[:k, : sample.d], book.statistics[:, codebook.SHARE] = seeds, 0.5
        book.words[capacity, sample.n_words + NORM] = FAR
        book.neighbours[:k, :k] = (np.arange(k)[:, None] + np.arange(k)) % k
        shortlists = aligned((sample.n, codebook.SHORTLIST), np.int32, np.empty)
        shortlists.fill(capacity)
        # Any label will do at first, since every list holds every seed. Even groups keep all threads busy.
        labels = (np.arange(sample.n) * k // sample.n).astype(np.int32)
        self.assignment = Assignment(labels, shortlists, np.empty((2, sample.n), np.float32))
        self._spreads, self._n_rounds = np.zeros(capacity), 0
        self._work = sample.n * (n_neighbours // LANES + 4) * (2 * sample.n_words + 50)
        self._pool = pool_for(self._work)
        self._scratch = apart(int(self._pool[SIZE]), (training.N_SCRATCH, width), np.float32)
        self._groups = _groups_for(int(self._pool[SIZE]), n_neighbours, sample)
        self._batch = Batch(np.zeros(sample.n + ranking.STRIP, np.int32), np.zeros(capacity + 2, np.int32))

    @property
    def statistics(self) -> np.ndarray:
        return self.codebook.statistics[: self.k]

    def run_pass(self, n_batches: int, memory: float, after_batch: Callable[[], None] | None = None) -> float:
        """Learn from every row once, and give the RSS of the rows as they came. The statistics then describe this pass.

        `memory` is the share of a pass over which a row's weight in its centre falls to 1/e. With 0 and one batch,
        the pass is a Lloyd iteration. `after_batch` is called after each batch, and may change the centres' prices.
        """
        decay, axis_decay = (math.exp(-1 / (n_batches * share)) if share else 0.0 for share in (memory, _AXIS_MEMORY))
        schedule = Schedule(n_batches, int(self.rng.integers(1 << 20)), decay, axis_decay, self._spherical)
        self.statistics[:, codebook.RSS : codebook.COSTLIEST_ROW] = 0
        one_by_one = ((b, b + 1) for b in range(n_batches))
        for span in one_by_one if after_batch else spans(n_batches, self._work, pool_for(0)):
            training.train_batches(
                self._pool, self.sample.rows, self.sample.d, self.k, self.codebook, self.assignment, schedule,
                self._groups, self._batch, self._scratch, *span,
            )  # fmt: skip
            if after_batch:
                after_batch()
        self.codebook.twins[: self.k] = np.arange(self.k)
        return float(self.statistics[:, codebook.RSS].sum())

    def update_neighbours(self) -> None:
        """Bring each centre's near ones up to date, and give other centres their turn in the far places."""
        k, size, spreads = self.k, self.codebook.neighbours.shape[1], self._spreads[: self.k]
        n_near = size if k <= size else N_NEAR
        # A turn has more centres than places, so that the nearer ones get them.
        n_turns = 1 << min(_MOST_TURNS, max(1, int(k / (1.5 * (size - N_NEAR) + 1)))).bit_length() - 1
        self._n_rounds += 1
        turn = self._n_rounds % n_turns
        drawn = np.arange(turn, k, n_turns, dtype=np.int32)
        if len(drawn) > _MOST_DRAWN:
            drawn = self.rng.choice(drawn, _MOST_DRAWN, replace=False)
        np.maximum(spreads, spreads[self.codebook.twins[:k]], out=spreads)
        factors = (spreads / (spreads.mean() or 1) + 1e-9) ** -_ISOLATION_POWER
        visits = np.array([0, 1, self.rng.integers(2, N_NEAR)])
        this_round = Round(n_near, visits, turn, n_turns - 1, drawn, factors)
        pool = pool_for(work := k * (3 * size + len(drawn)) * (self.sample.d / 4 + 20))
        seen, improved = np.full((pool[SIZE], 2, k), -1, np.int32), np.empty((k, size), np.int32)
        for span in spans(k, work, pool):
            improve_neighbours(pool, self.codebook, k, this_round, seen, improved, spreads, *span)
        self.codebook.neighbours[:k] = improved


def _groups_for(n_threads: int, size: int, sample: EncodedSample) -> Groups:
    """One group for each thread, which it fills with one centre's neighbours at a time."""
    groups = new_groups(np.arange(max(n_threads, 2) * size, dtype=np.int32), size, sample.d, sample.in_bytes)
    groups.terms[MARK].view(np.int32)[:] = groups.members % size
    return groups
