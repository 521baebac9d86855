"""The fields that a model file or a pickle stores, and the checks that they must pass to be read."""

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastkm.fitting.driver import Iteration
from fastkm.objectives.fuzzy import Fuzzy
from fastkm.objectives.registry import METRICS, objective_for
from fastkm.objectives.space import Space

from .file import Destination, name_of, read_fields

if TYPE_CHECKING:
    from .model import Model

_ESTIMATORS = ("BalancedKMeans", "FuzzyCMeans", "KMeans", "MiniBatchKMeans")
_N_THRESHOLDS = 8


def model_fields(model: "Model") -> dict[str, Any]:
    """The model as arrays and values that JSON holds. An unknown inertia is NaN, and unknown sizes are 0."""
    space, k = model.space, model.n_clusters
    inertia, cluster_inertia, sizes = model.inertia, model.cluster_inertia, model.cluster_sizes
    fields = {
        "metric": space.metric,
        "columns": None if model.feature_names is None else list(model.feature_names),
        "unit": space.unit,
        "stop_reason": model.stop_reason,
        "centers": model.centers,
        "feature_weights": space.feature_weights,
        # An array, because JSON has no number for an inertia that overflowed.
        "inertia": np.array([np.nan if inertia is None else inertia], np.float64),
        "cluster_inertia": np.full(k, np.nan) if cluster_inertia is None else np.asarray(cluster_inertia, np.float64),
        "cluster_sizes": np.zeros(k, np.int64) if sizes is None else np.asarray(sizes, np.int64),
        "history": np.array(model.history, np.float64).reshape(-1, len(Iteration._fields)),
    }
    optional = {"offsets": space.offsets, "divisors": space.divisors, "cluster_weights": model.cluster_weights}
    optional |= {"column_means": space.column_means, "present_shares": model.present_shares}
    if model.scaled_prices is not None:
        optional["prices"], fields["price_exponent"] = model.scaled_prices, 2 * space.exponent
    if space.objective.missing != "error":
        fields["missing"] = space.objective.missing
    if space.m is not None:
        fields["m"] = space.m
    if space.cutoff is not None:
        optional["cutoff"] = [space.cutoff]
    return fields | {name: np.asarray(array) for name, array in optional.items() if array is not None}


def model_arguments(fields: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Model` that `fields` store. The kernels check no bounds, so every shape is checked here."""
    centers = _array(fields, "centers", None, None)
    k, d = centers.shape
    _require(centers.dtype in (np.float32, np.float64), "centers", "float32 or float64")
    _require(centers.size > 0 and np.isfinite(centers).all(), "centers", "finite numbers")
    inertia = float(_array(fields, "inertia", 1)[0])
    cluster_inertia, sizes = _array(fields, "cluster_inertia", k), _array(fields, "cluster_sizes", k)
    space = space_from(fields, d, centers.dtype)
    history = _array(fields, "history", None, len(Iteration._fields))
    return {
        "centers": centers,
        "space": space,
        "feature_names": None if fields["columns"] is None else _texts(fields, "columns", d),
        "inertia": None if math.isnan(inertia) else inertia,
        "cluster_inertia": None if np.isnan(cluster_inertia).all() else cluster_inertia,
        "cluster_sizes": sizes if sizes.any() else None,
        "history": [Iteration(inertia, int(moved), shift) for inertia, moved, shift in history.tolist()],
        "stop_reason": None if fields["stop_reason"] is None else str(fields["stop_reason"]),
        "cluster_weights": _array(fields, "cluster_weights", k) if "cluster_weights" in fields else None,
        "present_shares": _array(fields, "present_shares", k, d) if "present_shares" in fields else None,
        "scaled_prices": _scaled_prices(fields, k, space) if "prices" in fields else None,
    }


def _scaled_prices(fields: dict[str, Any], k: int, space: Space) -> np.ndarray:
    exponent = fields["price_exponent"]
    _require(isinstance(exponent, int), "price_exponent", "an integer")
    with np.errstate(over="ignore"):
        prices = np.ldexp(_array(fields, "prices", k).astype(float), exponent - 2 * space.exponent)
    _require(np.isfinite(prices).all(), "prices", "finite numbers")
    return prices


def checked(fields: dict[str, Any]) -> dict[str, Any]:
    """All of a model's fields, with those of its holder, as the objects that they stand for.

    Writing and reading both call this, so nothing is written that would be refused.
    """
    arguments = model_arguments(fields)
    result = {"model": arguments, "text_column": fields.get("text_column")}
    _require(isinstance(result["text_column"], str | None), "text_column", "a string")
    if "vocabulary" in fields:
        d = arguments["space"].n_features
        vocabulary, idf = _texts(fields, "vocabulary", d), _array(fields, "idf", d)
        _require(len(set(vocabulary)) == d, "vocabulary", "free of repeats")
        _require(np.isfinite(idf).all(), "idf", "finite numbers")
        result["documents"] = vocabulary, idf
    if "table" in fields:
        result["table"] = checked_table(fields["table"], *arguments["centers"].shape)
    if "estimator" in fields:
        estimator = result["estimator"] = fields["estimator"]
        _require(estimator["class"] in _ESTIMATORS, "the estimator", " or ".join(_ESTIMATORS))
        _require(isinstance(estimator["parameters"], dict), "the estimator's parameters", "a mapping")
    return result


def checked_table(table: dict[str, Any], k: int, d: int) -> dict[str, Any]:
    """The field `table`: the clusters' names, and the arguments of `Preparation` and `Baseline` in `tables`."""
    given = table["preparation"]
    numeric, log, means = _texts(given, "numeric", len(given["numeric"])), dict(given["log"]), given["means"]
    categories = {
        name: _texts(given["categories"], name, len(some)) for name, some in dict(given["categories"]).items()
    }
    n_features = len(numeric) + sum(map(len, categories.values()))
    _require(isinstance(given["vectors"], str | None), "vectors", "a string")
    _require(n_features == (d if given["vectors"] is None else 0), "the preparation", f"of {d} features")
    _require(set(log) <= set(numeric) and all(0 < scale < math.inf for scale in log.values()), "log", "positive scales")
    _require(means is None or (len(means) == len(numeric) and all(map(math.isfinite, means))), "means", "finite")
    _require(given["missing"] in ("ignore", "error"), "missing", "ignore or error")
    preparation = {"numeric": numeric, "log": log, "categories": categories, "means": means}
    return {
        "preparation": preparation | {name: given[name] for name in ("vectors", "missing")},
        "names": _texts(table, "names", k),
        "baseline": table.get("baseline") and _checked_baseline(table["baseline"], len(numeric), n_features),
    }


def _checked_baseline(given: dict[str, Any], n_numeric: int, n_features: int) -> dict[str, Any]:
    """Its sizes may be of another k than the model's, whose centres a user may have changed since."""
    k, grid = len(given["sizes"]), (n_numeric + 1, _N_THRESHOLDS)
    shapes = {"n_rows": (), "thresholds": grid, "n_beyond": grid, "n_present": grid[:1], "sizes": (k,)}
    shapes |= {"n_in_category": (n_features - n_numeric,), "held_out_sizes": (k,)}
    arrays = {name: np.array(given[name], float) for name in shapes}
    for name, array in arrays.items():
        is_valid = np.isfinite(array).all() and (name == "thresholds" or (array >= 0).all())
        _require(array.shape == shapes[name] and is_valid, f"the baseline's {name}", f"of shape {shapes[name]}")
    return {name: array if name == "thresholds" else array.astype(np.int64) for name, array in arrays.items()}


def read_contents(path: Destination) -> dict[str, Any]:
    """What `checked` makes of a model file."""
    fields = read_fields(path)
    if fields.get("variant") == "many":
        raise ValueError(f"{name_of(path)} holds the many models of kmeans_many, not one. Read it with fastkm.load.")
    with faults_reported_as(f"{name_of(path)} is damaged"):
        return checked(fields)


@contextlib.contextmanager
def faults_reported_as(opening: str) -> Iterator[None]:
    """Turn a failed check into a `ValueError` that starts with `opening`."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{opening}: it lacks the field {error}") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{opening}: {error}") from error


def space_from(fields: dict[str, Any], d: int, dtype: np.dtype) -> Space:
    weights, unit, metric = _array(fields, "feature_weights", d).astype(float), fields["unit"], fields["metric"]
    _require(isinstance(metric, str) and metric in METRICS, "metric", " or ".join(METRICS))
    _require(isinstance(unit, int | float) and math.frexp(unit)[0] == 0.5, "unit", "a power of two")
    _require(np.isfinite(weights).all() and weights.min() >= 0 < weights.max(), "feature_weights", "weights")
    scaling = []
    if "offsets" in fields or "divisors" in fields:
        scaling = [_array(fields, name, d).astype(float) for name in ("offsets", "divisors")]
        _require(np.isfinite(scaling).all() and scaling[1].min() > 0, "divisors", "finite and positive")
    objective = objective_for(metric, fields.get("missing", "error"))
    means = _array(fields, "column_means", d).astype(float) if objective.missing == "ignore" else None
    _require(means is None or np.isfinite(means).all(), "column_means", "finite numbers")
    cutoff = float(_array(fields, "cutoff", 1)[0]) if "cutoff" in fields else None
    _require(cutoff is None or cutoff >= 0, "cutoff", "a distance")
    _require(objective.may_rescale or unit == 1, "unit", f"1 for {metric}")
    space = Space(
        weights, *scaling, unit=float(unit), objective=objective, dtype=dtype, column_means=means, cutoff=cutoff
    )
    return space.replace(m=Fuzzy(fields["m"]).m) if "m" in fields else space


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
