"""A fit that starts from earlier clusters, and keeps their numbers, names and preparation."""

import dataclasses
from typing import Any

import numpy as np

from fastkm.models.model import Model
from fastkm.options import Options

from .choosing import NO_FEATURES, Roles
from .encoding import Rows
from .errors import listed
from .preparation import Preparation
from .result import TableClusters
from .table import Table


def earlier_clusters(init: Any) -> TableClusters | None:
    """The clusters that `init` holds, or None for a method or centres."""
    if isinstance(init, TableClusters):
        return init
    model = getattr(init, "model_", init)
    if isinstance(model, Model) and model.feature_names:
        return TableClusters(model, Preparation(model.feature_names))
    if isinstance(model, Model) or hasattr(init, "cluster_centers_"):
        raise ValueError("init=model needs a fastkm model that was fitted on a table, so that its columns have names")
    return None


def prepare_as_before(
    earlier: TableClusters, table: Table, roles: Roles, options: Options, missing: str
) -> tuple[Rows, Options]:
    """The rows under the earlier preparation, and options that give the earlier distance."""
    before, space = earlier.preparation, earlier.model.space
    kept: dict[str, Any] = {"columns": before.columns, "log": before.log, "categorical": before.categories}
    kept |= {"vectors": [before.vectors], "coordinates": before.numeric * (space.metric == "geographic")}
    for role, names in kept.items():
        given = [roles.vectors] if role == "vectors" and roles.vectors else getattr(roles, role)
        if not given or (role == "categorical" and given == ["auto"] and names):
            continue
        found = set(map(table.find, given))
        others = {*before.log, *before.categories} if role == "columns" else ()
        if {*found, *_found(table, others)} != _found(table, filter(None, names)):
            raise ValueError(f"{role}=... differs from the preparation that init=model keeps; leave it out")
    excluded = dict.fromkeys(map(table.find, roles.ignore or ()), "ignored")
    excluded |= {table.find(name): why for role, why in NO_FEATURES.items() if (name := getattr(roles, role))}
    if features := sorted(excluded.keys() & _found(table, before.columns)):
        raise ValueError(f"init=model has the features {listed(features)}, which ignore=... or another role takes away")

    stricter = dataclasses.replace(before, missing="error") if missing == "error" else before
    rows = TableClusters(earlier.model, stricter).encode(table)
    rows.left_out |= excluded
    # Scaling is one more weight for each column.
    with np.errstate(all="ignore"):
        weights = space.feature_weights / (1 if space.divisors is None else space.divisors**2)
    if not np.isfinite(weights).all() or np.count_nonzero(weights) < np.count_nonzero(space.feature_weights):
        raise ValueError("init=model has a column whose variance is beyond the range of float64; rescale it first")
    return rows, dataclasses.replace(
        options,
        init=earlier.model,
        metric=space.metric,
        missing="ignore" if rows.has_nan else "error",
        feature_weights=None if space.metric == "geographic" else weights,
    )


def restore_scaling(model: Model, earlier: Model) -> None:
    """State the refit's distance as the earlier model does, with scaling and weights apart."""
    own = {name: getattr(model.space, name) for name in ("objective", "dtype", "column_means", "cutoff", "m")}
    if model.scaled_prices is not None:
        model.scaled_prices = np.ldexp(model.scaled_prices, 2 * (model.space.exponent - earlier.space.exponent))
    model.space = earlier.space.replace(**own)


def count_moves(before: np.ndarray, after: np.ndarray, k: int) -> np.ndarray:
    """A line (earlier cluster, cluster, rows) for each pair that has rows."""
    pairs, counts = np.unique((before + np.int64(1)) * (k + 1) + after + 1, return_counts=True)
    return np.column_stack([pairs // (k + 1) - 1, pairs % (k + 1) - 1, counts])


def _found(table: Table, names: Any) -> set[str]:
    return {table.find(name, by_position=False) for name in names}
