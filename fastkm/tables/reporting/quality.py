"""Whether to trust a table's clusters: how well they are separated, and which are only outliers."""

import numpy as np

from fastkm.models.model import Model
from fastkm.tables.result import Fit

# A cluster is tiny if it has at most this share of the rows, or two rows, and at most this share of the mean size.
_TINY_SHARE, _TINY_SHARE_OF_MEAN = 0.01, 0.2
# It is remote if it lies this many root mean square radii of the other clusters away from all of them.
_REMOTE_RADII = 3
_MOST_CHECKED, _MOST_REMOTE = 100, 5
_SILHOUETTE_ROWS = 2000
# The customary bounds for the mean silhouette, after Kaufman and Rousseeuw.
_VERDICTS = (
    (0.5, "The clusters are well separated: most rows are far closer to their own cluster than to the next."),
    (0.25, "The clusters touch: rows near a border could be in either, and there may be no gap between them."),
    (-np.inf, "The clusters overlap heavily: take them as a convenient division of the rows, not as natural groups."),
)


def remote_clusters(model: Model) -> list[tuple[int, int]]:
    """The clusters of a few remote rows, the smallest first, each with the nearest cluster of ordinary size."""
    sizes = model.cluster_sizes
    is_tiny = sizes <= min(max(2, _TINY_SHARE * sizes.sum()), _TINY_SHARE_OF_MEAN * sizes.mean())
    tiny, others = np.flatnonzero(is_tiny & (sizes > 0)), np.flatnonzero(~is_tiny)
    if not len(tiny):
        return []
    tiny = tiny[np.argsort(sizes[tiny], kind="stable")[:_MOST_CHECKED]]
    distances = model.transform(model.centers[tiny])[:, others].astype(float)
    with np.errstate(all="ignore"):
        costs = distances.min(axis=1) ** (2 if model.space.objective.takes_root else 1)
        is_remote = costs > _REMOTE_RADII**2 * model.cluster_inertia[others].sum() / model.cluster_weights[others].sum()
    nearest = others[distances.argmin(axis=1)]
    return list(zip(tiny[is_remote].tolist(), nearest[is_remote].tolist(), strict=True))[:_MOST_REMOTE]


def separation_verdict(model: Model, fit: Fit) -> list[str]:
    """From the silhouette of a sample. Remote rows are left out, since they would make any clustering look good."""
    from fastkm.metrics.silhouettes import SampledSilhouette

    indices, X = fit.rows.sample(_SILHOUETTE_ROWS)
    labels = fit.labelling.labels[indices]
    kept = np.flatnonzero(~np.isin(labels, [-1, *(c for c, _ in remote_clusters(model))]))
    present = np.unique(labels[kept])
    if len(present) < 2:
        return ["Apart from any outliers, the rows are all in one cluster."] * (model.n_clusters > 1)
    centers = model.space.internal(model.centers[present])
    score = SampledSilhouette(model.bind(X[kept]), centers, _SILHOUETTE_ROWS, np.random.default_rng(0))(centers)
    return [f"{words} (Silhouette {score:.2f}, where 1 is best.)" for least, words in _VERDICTS if score > least][:1]
