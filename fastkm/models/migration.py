"""Reading the pickles of release 0.1.0, which name classes and functions by the modules of that time."""

import importlib
import sys
from types import ModuleType
from typing import Any

# Old module -> name -> the module that has it now.
_HOMES = {
    "fastkm.model": {"Model": "fastkm"},
    "fastkm.estimator": {"KMeans": "fastkm"},
    "fastkm.minibatch": {"MiniBatchKMeans": "fastkm"},
    "fastkm.space": {"Space": "fastkm.objectives.space"},
    "fastkm.driver": {"Iteration": "fastkm.fitting.driver"},
    "fastkm.streaming": {"Stream": "fastkm.estimators.streaming"},
    "fastkm.data": {},
    "fastkm.data.dask": dict.fromkeys(("_load", "_do"), __name__),
    "fastkm.data.block": dict.fromkeys(("Placement", "when_placed", "nearest"), __name__),
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[self.__name__][name]), name)


def register_old_modules() -> None:
    """Let `pickle` find the old names. Nothing else is imported until it asks for one."""
    sys.modules.update({name: _OldModule(name) for name in _HOMES})


# The lazy labels of a Dask fit are a graph of calls to the five names below.


class Placement(tuple):
    def __new__(cls, *fields: Any) -> "Placement":
        return super().__new__(cls, fields)

    def __getnewargs__(self) -> tuple:
        return tuple(self)


def _load(rows: Any, *_: Any) -> Any:
    return rows


def _do(job: Any, rows: Any) -> Any:
    return job(rows)


def when_placed(placement: Placement, job: Any, rows: Any) -> Any:
    from fastkm.backends import open_source
    from fastkm.objectives.space import Space

    old = placement[0]
    space = Space(old.feature_weights, old.offsets, old.divisors, unit=old.unit, metric=old.metric, dtype=old.dtype)
    return job(open_source(rows).bind(space))


def nearest(centers: Any, points: Any) -> Any:
    return points.nearest(points.space.aligned_copy(centers))
