"""A model as scikit-learn's own classes. `Model.to_sklearn` calls up to this module, so it imports none of fastkm."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.cluster._kmeans import KMeans  # `patch_sklearn` replaces the public name.
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

if TYPE_CHECKING:
    from fastkm.models.model import Model

# scikit-learn and ONNX expand |x - c|², which cancels for rows that are this many times their spread from the origin.
_FAR_FROM_ORIGIN = 30


def to_sklearn(model: "Model") -> KMeans | Pipeline:
    """The steps that take rows into the model's space, if there are any, and a `KMeans` with the centres there."""
    _check_expressible(model)
    space = model.space
    divisors = np.full(model.n_features, 1 / space.unit) if space.divisors is None else space.divisors
    with np.errstate(divide="ignore"):  # An infinite divisor gives a column the weight 0.
        divisors = divisors / np.sqrt(model.feature_weights)
    shift = None if space.objective.normalizes_rows else _shift(model, divisors)

    steps = [_scaler(shift, divisors)] if shift is not None or (divisors != 1).any() else []
    if space.objective.normalizes_rows:
        steps.append(Normalizer().fit(model.centers[:1]))
    centers = (model.centers - (0.0 if shift is None else shift)) / divisors
    steps.append(_kmeans(model, np.ascontiguousarray(centers, space.dtype)))
    if model.feature_names:
        steps[0].feature_names_in_ = np.array(model.feature_names, object)
    return make_pipeline(*steps) if steps[1:] else steps[0]


def _check_expressible(model: "Model") -> None:
    obstacles = {
        'metric="geographic" measures on a sphere': model.space.metric == "geographic",
        'missing="ignore" leaves missing cells out of each distance': model.missing == "ignore",
        "trim gives the label -1 to rows beyond a cut-off": model.cutoff is not None,
        "limits on the sizes add prices to the distances": model.prices is not None,
    }
    if reasons := [reason for reason, applies in obstacles.items() if applies]:
        raise ValueError(
            f"scikit-learn cannot express this model: {', and '.join(reasons)}. Serve it with save and Model.load."
        )


def _shift(model: "Model", divisors: np.ndarray) -> np.ndarray | None:
    """The centres' mean if rows must be moved from there to the origin. Sparse rows never must, and stay sparse."""
    # The scaler rounds it to the rows' dtype, and the centres must move by the same amount.
    mean = model.centers.mean(axis=0, dtype=np.float64).astype(model.space.dtype).astype(np.float64)
    variance = np.square((model.centers - mean) / divisors).sum() / model.n_clusters
    if model.inertia is not None and model.cluster_weights is not None and model.space.unit == 1:
        variance += model.inertia / model.cluster_weights.sum()
    return mean if np.square(mean / divisors).sum() > _FAR_FROM_ORIGIN**2 * variance else None


def _scaler(shift: np.ndarray | None, divisors: np.ndarray) -> StandardScaler:
    scaler = StandardScaler(with_mean=shift is not None).fit(np.zeros((1, len(divisors))))
    scaler.scale_, scaler.var_ = divisors, None
    if shift is not None:
        scaler.mean_ = shift
    return scaler


def _kmeans(model: "Model", centers: np.ndarray) -> KMeans:
    # A fit on one row sets the private attributes that this release of scikit-learn needs.
    kmeans = KMeans(1, random_state=0).fit(centers[:1]).set_params(n_clusters=len(centers), random_state=None)
    kmeans.cluster_centers_, kmeans._n_features_out = centers, len(centers)
    kmeans.inertia_, kmeans.n_iter_ = model.inertia, model.n_iter
    del kmeans.labels_
    return kmeans
