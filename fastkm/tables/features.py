"""Choosing the columns to cluster on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .columns import describe_columns
from .errors import listed, quoted
from .matrix import cell_error, feature_matrix
from .names import find_column
from .table import Table

MEMORY_LIMIT = 128 << 20


@dataclass(frozen=True)
class Features:
    matrix: np.ndarray  # Finite float32 or float64; a memmap where the data stays on disk.
    names: list[str]
    left_out: dict[str, str]  # Every other column, with the reason.
    truth: np.ndarray | None = None  # The known classes, as strings.


def select_features(
    table: Table,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    truth: str | None = None,
    *,
    memory_limit: int = MEMORY_LIMIT,
) -> Features:
    """The named `columns` in their order, or else every numeric one that is not an ID."""
    described = describe_columns(table)
    excluded = {table.find(name): "ignored" for name in ignore or ()}
    if truth is not None:
        truth = table.find(truth)
        excluded[truth] = "the known classes"
    if columns:
        names = [name for name in dict.fromkeys(map(table.find, columns)) if name not in excluded]
        reasons = dict.fromkeys(described.keys() - set(names), "not chosen") | excluded
    else:
        reasons = {name: column.objection for name, column in described.items() if column.objection} | excluded
        names = [name for name in described if name not in reasons]
    left_out = {name: reasons[name] for name in described if name in reasons}
    if not names:
        found = ", ".join(f"{quoted(name)} ({reason})" for name, reason in list(left_out.items())[:12])
        raise ValueError(f"{table.label} has no numeric column to cluster, only {found}; see --columns and --text")
    matrix = feature_matrix(table, [described[name] for name in names], memory_limit)
    return Features(matrix, names, left_out, None if truth is None else known_classes(table, truth))


def select_model_features(table: Table, names: Sequence[str], *, memory_limit: int = MEMORY_LIMIT) -> Features:
    """The columns that a saved model was fitted on, in its order. A name is never taken for a position."""
    found = [find_column(name, table.columns, table.label, by_position=False) for name in names]
    if len(set(found)) < len(found):
        raise ValueError(f"{table.label} lacks a separate column for each of {listed(names)}")
    return select_features(table, found, memory_limit=memory_limit)


def known_classes(table: Table, name: str) -> np.ndarray:
    """A column's cells as class names."""
    classes = table.strings(name).str.strip_chars()
    if (empty := classes.index_of("")) is not None:
        raise cell_error(table, empty, name, "the class is empty")
    return classes.to_numpy()
