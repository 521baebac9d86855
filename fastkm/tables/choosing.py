"""Choosing the columns to cluster on."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastkm.tables.columns.categories import Categories, read_categories
from fastkm.tables.columns.identifiers import is_id_name
from fastkm.tables.columns.kinds import EMPTY, NUMBERS, TEXT, VECTORS, describe_columns

from .cells import as_text
from .errors import listed, quoted
from .table import Table

# Each of these is all of the features, so it goes with no other way of naming or changing them.
_EXCLUSIVE = "vectors", "coordinates"
NO_FEATURES = {"truth": "the known classes", "row_weight": "the row weights", "text": "describes the clusters"}
_AUTO_REASONS = "text", "categories", "codes with leading zeros"


@dataclasses.dataclass
class Roles:
    """What the user said about the columns. `cluster_table` explains each."""

    columns: Sequence[Any] | None = None
    ignore: Sequence[Any] | None = None
    categorical: Sequence[Any] | None = None
    log: Sequence[Any] | None = None
    vectors: str | None = None
    coordinates: Sequence[Any] | None = None
    row_weight: str | None = None
    truth: str | None = None
    text: str | None = None

    def __post_init__(self) -> None:
        for name in "columns", "ignore", "categorical", "log", "coordinates":
            given = getattr(self, name)
            setattr(self, name, None if given is None else [given] if isinstance(given, str | int) else list(given))
        if self.coordinates is not None and len(set(self.coordinates)) != 2:
            raise ValueError(f"Expected coordinates to be two columns, latitude first; got {self.coordinates!r}.")
        for first, second in itertools.product(_EXCLUSIVE, (*_EXCLUSIVE, "columns", "categorical", "log")):
            if first != second and getattr(self, first) and getattr(self, second):
                raise ValueError(f"{first}=... gives all of the features, so it cannot be combined with {second}=...")


class Selection(NamedTuple):
    numeric: list[str]
    log: list[str]
    categories: dict[str, Categories]
    vectors: str | None
    #: Every other column, with the reason.
    left_out: dict[str, str]


def select_columns(table: Table, roles: Roles) -> Selection:
    """The columns that the user named, or else the only one of vectors, or else all that hold measurements."""
    described = describe_columns(table)
    excluded = dict.fromkeys(_found(table, roles.ignore), "ignored")
    excluded |= {table.find(name): why for role, why in NO_FEATURES.items() if (name := getattr(roles, role))}
    named = _found(table, roles.coordinates or roles.columns or ([roles.vectors] if roles.vectors else None))
    log, is_auto = _found(table, roles.log), roles.categorical == ["auto"]
    categorical = [] if is_auto else _found(table, roles.categorical)
    for role, names in ("log", log), ("categorical", categorical), ("coordinates", named * bool(roles.coordinates)):
        for name in excluded.keys() & names:
            raise ValueError(f"{role}=... names {quoted(name)}, which is not a feature: {excluded[name]}")
    for name in set(log) & set(categorical):
        raise ValueError(f"{quoted(name)} cannot be in both log=... and categorical=...")

    candidates = [name for name in named or described if name not in excluded]
    lists = [name for name in candidates if described[name].kind == VECTORS]
    vectors = None
    if roles.vectors or (lists and not (roles.categorical or log) and (not named or candidates == lists)):
        if len(lists) > 1:
            raise ValueError(f"{table.label} has vectors in {listed(lists)}; choose one column with vectors=...")
        vectors, candidates = candidates[0] if roles.vectors and candidates else next(iter(lists), None), []

    categories = {name: read_categories(table, name) for name in categorical}
    if is_auto:
        categories = _find_categories(table, [name for name in candidates if name not in log], bool(named))
    numeric = [name for name in candidates if named or described[name].objection is None]
    numeric = [name for name in dict.fromkeys(numeric + log) if name not in categories]

    chosen, others = {*numeric, *categories, vectors}, "not chosen" if named else None
    left_out = {
        name: excluded.get(name) or others or column.objection or "the vectors are the features"
        for name, column in described.items()
        if name not in chosen
    }
    if chosen == {None}:
        found = ", ".join(f"{quoted(name)} ({reason})" for name, reason in list(left_out.items())[:12])
        raise ValueError(
            f"{table.label} has no numeric column to cluster, only {found}; "
            "see columns=..., categorical=... and separator=..."
        )
    for name in [name for name in (*numeric, *categories) if described[name].kind == EMPTY][:1]:
        raise ValueError(f"{table.label}: column {quoted(name)} has no value")
    table.notes += _doubts(table, [] if named else numeric, categories)
    return Selection(numeric, log, categories, vectors, left_out)


def may_be_categories(table: Table, name: str) -> bool:
    """Whether a column is text in which some cell repeats, and is not named as an ID."""
    column = describe_columns(table)[name]
    is_text = column.kind == TEXT and column.objection in _AUTO_REASONS and not is_id_name(name)
    return is_text and has_repeats(table, name)


def has_repeats(table: Table, name: str) -> bool:
    """Judged from the sample."""
    return as_text(table.sample.select([name]), 0).drop_nulls().is_duplicated().any()


def are_categories(categories: Categories) -> bool:
    """Whether there are several, with two rows each on average. Names and sentences have fewer."""
    return 2 < 2 * len(categories.names) <= categories.counts.sum()


def _found(table: Table, names: Sequence[Any] | None) -> list[str]:
    return list(dict.fromkeys(map(table.find, names or ())))


def _find_categories(table: Table, names: Sequence[str], are_named: bool) -> dict[str, Categories]:
    if are_named:
        return {name: read_categories(table, name) for name in names if describe_columns(table)[name].kind != NUMBERS}
    found = ((name, read_categories(table, name)) for name in names if may_be_categories(table, name))
    return {name: categories for name, categories in found if are_categories(categories)}


def _doubts(table: Table, numeric: Sequence[str], categories: dict[str, Categories]) -> list[str]:
    described = describe_columns(table)
    return [
        f"{quoted(name)} is a feature, but may hold {described[name].doubt}; ignore=... leaves it out"
        for name in numeric
        if described[name].doubt
    ][:3] + [
        f"{pair} in {quoted(name)} count as different categories"
        for name, found in categories.items()
        if (pair := found.lookalikes())
    ]
