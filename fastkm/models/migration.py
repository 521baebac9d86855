"""Reading the pickles of release 0.1.0. No other module knows of them.

Such a pickle names classes by the modules of that time, and holds each object's `__dict__` with no version.
`import fastkm` imports this module, so it imports nothing heavy until a pickle needs it.
"""

import importlib
import sys
from collections import namedtuple
from types import ModuleType, SimpleNamespace
from typing import Any

# Old module -> name -> the module that has it now. Public classes are today's, and the others are defined below.
_HOMES = {
    "fastkm.model": {"Model": "fastkm"},
    "fastkm.estimator": {"KMeans": "fastkm"},
    "fastkm.minibatch": {"MiniBatchKMeans": "fastkm"},
    "fastkm.space": {"Space": __name__},
    "fastkm.driver": {"Iteration": __name__},
    "fastkm.streaming": {"Stream": __name__},
    "fastkm.data": {},
    "fastkm.data.dask": dict.fromkeys(("_load", "_do"), __name__),
    "fastkm.data.block": dict.fromkeys(("Placement", "when_placed", "nearest"), __name__),
}
_FITTED = ("cluster_centers_", "labels_", "inertia_", "cluster_inertia_", "cluster_sizes_", "history_")
_STATISTICS = ("labels", "inertia", "cluster_inertia", "cluster_sizes", "cluster_weights")


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[self.__name__][name]), name)


def register_old_modules() -> None:
    """Let `pickle` find the old names. Nothing else is imported until it asks for one."""
    sys.modules.update({name: _OldModule(name) for name in _HOMES})


# The internal classes as they were laid out then. They only carry their values to the functions below.
Iteration = namedtuple("Iteration", "inertia moved shift")
Stream = namedtuple("Stream", "model centers masses recent_wins")
Placement = namedtuple("Placement", "space algorithm key")


class Space(SimpleNamespace):
    pass


def restore(target: Any, attributes: dict[str, Any]) -> None:
    """Fill a new model, estimator or `DocumentClusters` from the `__dict__` that it had."""
    from .model import Model

    if isinstance(target, Model):
        _restore_model(target, attributes)
    elif hasattr(target, "get_params"):
        _restore_estimator(target, attributes)
    else:
        target._restore(attributes)


def _restore_model(model: Any, old: dict[str, Any]) -> None:
    from fastkm.core.validation import as_centers

    from .model import Model, user_attributes

    centers = as_centers(old["centers"])
    statistics = {name: old.get(name) for name in _STATISTICS}
    if len(centers) != len(old["cluster_sizes"]):  # The centres were cut or extended after the fit.
        statistics = {}
    Model.__init__(
        model,
        centers.copy(),
        _space(old["space"], centers.dtype),
        old["feature_names"],
        history=_history(old["history"]),
        stop_reason=old["stop_reason"],
        n_threads=old.get("n_threads"),
        **statistics,
    )
    vars(model).update(user_attributes(old))


def _restore_estimator(estimator: Any, old: dict[str, Any]) -> None:
    import numpy as np

    fitted = {name: old.pop(name) for name in _FITTED if name in old}
    stream, model = old.pop("_stream", None), old.get("model_")
    if stream is not None and stream.model is model:
        old["_checkpoint"] = {"centers": stream.centers[:, : model.n_features], "recent_wins": stream.recent_wins}
    estimator._restore(old)
    # These were second references to the model's values, so one that differs or is absent was changed by the user.
    for name in _FITTED:
        own: Any = getattr(model, name, None)
        if name not in fitted:
            if model is not None:
                delattr(estimator, name)
        elif model is None or not (fitted[name] is own or np.array_equal(fitted[name], own)):
            setattr(estimator, name, _history(fitted[name]) if name == "history_" else fitted[name])


def _history(old: list[Any]) -> list[Any]:
    from fastkm.fitting import driver

    return [driver.Iteration(**row._asdict()) if isinstance(row, Iteration) else row for row in old]


def _space(old: Space, dtype: Any) -> Any:
    """By way of the fields of a model file, whose meaning is fixed."""
    from .schema import space_from

    names = "feature_weights", "offsets", "divisors", "unit", "metric"
    fields = {name: vars(old)[name] for name in names if vars(old)[name] is not None}
    return space_from(fields, len(old.feature_weights), dtype)


# The lazy labels of a Dask fit are a graph of calls to the four functions below.


def _load(rows: Any, *_: Any) -> Any:
    return rows


def _do(job: Any, rows: Any) -> Any:
    return job(rows)


def when_placed(placement: Placement, job: Any, rows: Any) -> Any:
    from fastkm.backends import open_source

    return job(open_source(rows).bind(_space(placement.space, placement.space.dtype)))


def nearest(centers: Any, points: Any) -> Any:
    return points.nearest(points.space.aligned_copy(centers))
