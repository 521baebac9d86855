"""Centres that follow a stream of batches: each is the running mean of the rows that it has won."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastkm.backends import Points, open_source
from fastkm.backends.totals import Assigner, Totals
from fastkm.backends.trimming import assigner_for, labels_for_users
from fastkm.fitting.driver import Iteration
from fastkm.fitting.moves.relocation import relocate
from fastkm.fitting.moves.starved import reassign_starved
from fastkm.fitting.sampling import gather, sampler_around
from fastkm.models.model import Model
from fastkm.objectives.space import Space

# A starved centre waits until the clusters have had this many rows each, so that chance alone starves none.
_ROWS_BETWEEN_REASSIGNMENTS = 10
# By chance, the offset of a mean costs about as much as one row does. This many times that means a new group.
_SURPRISE = 20
# A few stray rows are no reason to move a centre, unless the batch is too small to hold more.
_LEAST_GROUP = 5
# Centres are opened on a sample of this many rows, for a gain of this share of the batch's RSS.
_SAMPLE_ROWS, _NOTABLE = 4096, 0.25
_SEED_COUNTS = 8


class Stream(NamedTuple):
    """The state of `partial_fit`. It is immutable, so an invalid batch leaves the model unchanged."""

    model: Model
    #: Internal and unrounded: late batches move a centre by less than float32 resolves.
    centers: np.ndarray
    #: The weight behind each centre.
    seen_weights: np.ndarray
    #: The rows that each centre has won since starved ones were last looked for.
    recent_wins: Any = 0

    @classmethod
    def after(cls, model: Model, checkpoint: dict[str, Any] | None = None) -> "Stream":
        """Go on from a model, whose rows still count. A `checkpoint` counts unless the centres have changed since."""
        weights, space = model.cluster_weights, model.space
        weights = model.cluster_sizes if weights is None else weights
        seen_weights = np.zeros(model.n_clusters) if weights is None else np.array(weights, np.float64)
        if checkpoint is not None and np.array_equal(space.external(checkpoint["centers"]), model.centers):
            return cls(model, space.pad(checkpoint["centers"]), seen_weights, checkpoint["recent_wins"])
        return cls(model, space.internal(model.centers), seen_weights)

    def checkpoint(self) -> dict[str, Any]:
        """What the stream knows beyond its model, as plain values for a pickle."""
        return {"centers": self.centers[:, : self.model.space.d], "recent_wins": self.recent_wins}

    def feed(self, X: Any, sample_weight: Any, reassignment_ratio: float, label: bool) -> "Stream":
        """The stream one batch later. Its model's labels, sizes and inertia are those of the batch."""
        space, source = self.model.space, open_source(X, sample_weight)
        points = self.model.bind(source)
        if space.objective.missing == "error":
            source.moments(space.unit, None)  # Refuses NaN and infinity.
        # With a cut-off, far rows are outliers, and no centre is moved to them.
        assigner, may_move = assigner_for(points, len(self.centers)), space.cutoff is None and points.n_positive > 0
        totals = assigner.step(self.centers)
        before = space.inertia(float(totals.rss.sum())), int(totals.counts.sum())
        # A stream has no seed, so its draws follow from the batch, and the same batches give the same model.
        draws = functools.partial(np.random.default_rng, totals.counts[:_SEED_COUNTS].astype(np.int64))
        centers, seen_weights, wins = self.centers, self.seen_weights, self.recent_wins
        means = space.objective.update(totals, centers, space).centers
        if may_move and reassignment_ratio > 0 and seen_weights.any() and _is_surprising(centers, means, totals, space):
            sample = gather(points, sampler_around(points, centers, _SAMPLE_ROWS, draws()))
            moved = relocate(sample, centers, seen_weights, _NOTABLE * totals.rss.sum(), draws(), counts_sample=False)
            if moved is not None:
                centers, seen_weights, totals = *moved, assigner.step(moved.centers)
                means = space.objective.update(totals, centers, space).centers
        centers, seen_weights, shares = _running_means(
            centers, seen_weights, self.model.present_shares, means, totals, space
        )
        wins = wins + totals.counts
        if may_move and (wins.mean() >= _ROWS_BETWEEN_REASSIGNMENTS or not seen_weights.all()):
            reassign_starved(points, centers, seen_weights, reassignment_ratio, wins == 0, draws)
            wins[:] = 0
        iteration = Iteration(*before, space.inertia(float(space.squared_norms(centers - self.centers).sum())))
        reported = space.external(centers)
        if label:
            totals = assigner.step(space.internal(reported))
        model = self._model(reported, seen_weights, points, assigner, totals, iteration, label)
        model.present_shares = shares
        return Stream(model, centers, seen_weights, wins)

    def _model(
        self,
        centers: np.ndarray,
        seen_weights: np.ndarray,
        points: Points,
        assigner: Assigner,
        totals: Totals,
        last: Iteration,
        label: bool,
    ) -> Model:
        space, labels = points.space, labels_for_users(points, assigner, points.space.internal(centers))
        cluster_inertia = space.inertia(totals.rss)
        return Model(
            centers=centers,
            space=space,
            feature_names=self.model.feature_names,
            inertia=float(cluster_inertia.sum()),
            cluster_inertia=cluster_inertia,
            cluster_sizes=points.sizes(labels, len(centers)),
            history=[last],
            stop_reason="max_iter",
            labels=labels if label else None,
            n_threads=self.model.n_threads,
            cluster_weights=seen_weights,
        )


def _is_surprising(centers: np.ndarray, means: np.ndarray, totals: Totals, space: Space) -> bool:
    """Whether much of the batch's RSS comes from groups of rows that lie farther from their centres than by chance."""
    counts, rss = totals.counts, totals.rss
    groups = np.flatnonzero(counts >= min(_LEAST_GROUP, counts.max()))
    offsets = totals.weights[groups] * space.squared_norms(means[groups] - centers[groups])
    if offsets.sum() <= _NOTABLE * rss.sum():
        return False
    by_chance = (rss[groups].sum() - offsets.sum()) / max(counts[groups].sum() - len(groups), 1)
    return bool(offsets[offsets > _SURPRISE * by_chance].sum() > _NOTABLE * rss.sum())


def _running_means(
    centers: np.ndarray, seen_weights: np.ndarray, shares: Any, means: np.ndarray, totals: Totals, space: Space
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The centres, their weights and their `present_shares` after a batch. It overwrites the batch's `means`."""
    weights = totals.weights_by_cell[:, : space.d]
    by_cell = seen_weights[:, None] * (1 if shares is None else shares) + weights
    seen_weights = seen_weights + totals.weights
    if shares is not None or len(totals.cell_weights):
        shares = np.minimum(by_cell / np.where(seen_weights > 0, seen_weights, 1)[:, None], 1)
    means -= centers
    means[:, : space.d] *= weights / np.where(by_cell > 0, by_cell, 1)
    means += centers
    space.objective.project(means, space)
    return means, seen_weights, shares
