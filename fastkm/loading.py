"""Turning a model file back into the object that was saved."""

import contextlib
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from .driver import Iteration
from .model import Model
from .saving import read_fields
from .space import METRICS, Space

_ESTIMATORS = ("KMeans", "MiniBatchKMeans")


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote: a fitted estimator, a `Model`, or clusters of documents. No code in the file is run."""
    fields = read_fields(path)
    with _damage_reported(path):
        return _estimator(_model(fields), fields["estimator"]) if "estimator" in fields else _predictor(fields)


def load_predictor(path: str | os.PathLike[str]) -> tuple[Any, str | None]:
    """For the command: a `Model` in place of an estimator, which spares importing scikit-learn, and the text column."""
    fields = read_fields(path)
    with _damage_reported(path):
        column = fields.get("text_column")
        _require(isinstance(column, str | None), "text_column", "a string")
        return _predictor(fields), column


@contextlib.contextmanager
def _damage_reported(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks the field {error}") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def _predictor(fields: dict[str, Any]) -> Any:
    model = _model(fields)
    if "vocabulary" not in fields:
        return model
    from .text import DocumentClusters

    vocabulary, idf = _texts(fields, "vocabulary", model.n_features), _array(fields, "idf", model.n_features)
    _require(len(set(vocabulary)) == len(vocabulary), "vocabulary", "free of repeats")
    _require(np.isfinite(idf).all(), "idf", "finite numbers")
    return DocumentClusters(model, vocabulary, idf)


def _model(fields: dict[str, Any]) -> Model:
    """The kernels check no bounds, so every shape is checked here."""
    centers = _array(fields, "centers", None, None)
    k, d = centers.shape
    _require(centers.dtype in (np.float32, np.float64), "centers", "float32 or float64")
    _require(centers.size > 0 and np.isfinite(centers).all(), "centers", "finite numbers")
    cluster_inertia = _array(fields, "cluster_inertia", k)
    history = _array(fields, "history", None, len(Iteration._fields))
    return Model(
        centers=centers,
        space=_space(fields, d, centers.dtype),
        feature_names=None if fields["columns"] is None else _texts(fields, "columns", d),
        inertia=float(_array(fields, "inertia", 1)[0]),
        cluster_inertia=cluster_inertia,
        cluster_sizes=_array(fields, "cluster_sizes", k),
        history=[Iteration(inertia, int(moved), shift) for inertia, moved, shift in history.tolist()],
        stop_reason=str(fields["stop_reason"]),
        cluster_weights=_array(fields, "cluster_weights", k) if "cluster_weights" in fields else None,
    )


def _space(fields: dict[str, Any], d: int, dtype: np.dtype) -> Space:
    weights, unit, metric = _array(fields, "feature_weights", d).astype(float), fields["unit"], fields["metric"]
    _require(metric in METRICS, "metric", " or ".join(METRICS))
    _require(isinstance(unit, int | float) and math.frexp(unit)[0] == 0.5, "unit", "a power of two")
    _require(np.isfinite(weights).all() and weights.min() >= 0 < weights.max(), "feature_weights", "weights")
    scaling = []
    if "offsets" in fields or "divisors" in fields:
        scaling = [_array(fields, name, d).astype(float) for name in ("offsets", "divisors")]
        _require(np.isfinite(scaling).all() and scaling[1].min() > 0, "divisors", "finite and positive")
    return Space(weights, *scaling, unit=float(unit), metric=metric, dtype=dtype)


def _estimator(model: Model, saved: dict[str, Any]) -> Any:
    import fastkm

    _require(saved["class"] in _ESTIMATORS, "the estimator", " or ".join(_ESTIMATORS))
    estimator = getattr(fastkm, saved["class"])()
    known = estimator.get_params().keys() & saved["parameters"]  # A later release or a subclass may have more.
    return estimator.set_params(**{name: saved["parameters"][name] for name in known})._adopt(model)


def _array(fields: dict[str, Any], name: str, *shape: int | None) -> np.ndarray:
    """None stands for any length."""
    array = fields[name]
    _require(isinstance(array, np.ndarray) and array.dtype.kind in "fi", name, "an array of numbers")
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    _require(fits, name, f"of shape {shape}, not {array.shape}".replace("None", "any"))
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def _texts(fields: dict[str, Any], name: str, count: int) -> list[str]:
    texts = fields[name]
    is_text = isinstance(texts, list) and all(isinstance(text, str) for text in texts)
    _require(is_text and len(texts) == count, name, f"a list of {count} strings")
    return texts


def _require(holds: Any, name: str, expected: str) -> None:
    if not holds:
        raise ValueError(f"{name} should be {expected}")
