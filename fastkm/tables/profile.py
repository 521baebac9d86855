"""Each cluster's figures beside the overall ones, in the table's own units."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastkm.tables.columns.categories import NO_CATEGORY, Categories, read_categories
from fastkm.tables.columns.kinds import NUMBERS, describe_columns
from fastkm.tables.columns.values import numbers

from .choosing import are_categories, may_be_categories
from .encoding import Rows
from .table import map_batches

#: A column with more shows its commonest categories, and the others together.
MOST_CATEGORIES = 20
MEAN, MISSING_SHARE = "mean", "share missing"


class Line(NamedTuple):
    column: str
    #: "mean", "share missing", or for a category "share of" and its name.
    figure: str
    is_feature: bool
    overall: float
    #: One for each cluster.
    values: np.ndarray


class Profiler:
    """Rows count by their weights. Those in no cluster count nowhere."""

    def __init__(self, rows: Rows, labels: np.ndarray, k: int) -> None:
        self._rows, self._labels, self._k = rows, labels, k

    def size_lines(self) -> list[Line]:
        bins = self._labels + 1
        counts, weights = (np.bincount(bins, by, self._k + 1)[1:] for by in (None, self._rows.sample_weight))
        return [
            Line("rows", "count", False, counts.sum(), counts),
            Line("rows", "share", False, 1, weights / weights.sum()),
        ]

    def feature_lines(self) -> list[Line]:
        """A vector's elements have no names or units, so they get no lines."""
        preparation, find = self._rows.preparation, self._rows.table.find
        numeric = [find(name) for name in preparation.numeric]
        categories = [(name, read_categories(self._rows.table, name)) for name in map(find, preparation.categories)]
        return [*self._means(numeric, True), *self._shares(categories, True, MOST_CATEGORIES)]

    def center_lines(self, centers: np.ndarray) -> list[Line]:
        """For coordinates, whose plain mean is wrong across the date line."""
        return [
            Line(name, "centre", True, np.nan, centers[:, j]) for j, name in enumerate(self._rows.preparation.numeric)
        ]

    def other_lines(self, most_categories: int = MOST_CATEGORIES) -> list[Line]:
        """For the columns that are no features, except IDs, dates and free text."""
        table, names = self._rows.table, self._rows.left_out
        described = describe_columns(table)
        numeric = [name for name in names if described[name].kind == NUMBERS and not described[name].objection]
        found = ((name, read_categories(table, name)) for name in names if may_be_categories(table, name))
        categories = (pair for pair in found if are_categories(pair[1]))
        return [*self._means(numeric, False), *self._shares(categories, False, most_categories)]

    def _weights(self, part: slice) -> np.ndarray:
        weights = self._rows.sample_weight
        return (self._labels[part] >= 0) * (1.0 if weights is None else weights[part])

    def _means(self, names: Sequence[str], is_feature: bool) -> Iterator[Line]:
        if not names:
            return
        from scipy import sparse  # Most summaries need not import this.

        table, start = self._rows.table, 0
        sums, present, totals = np.zeros((self._k, len(names))), np.zeros((self._k, len(names))), np.zeros(self._k)
        has_gaps, described = np.zeros(len(names), bool), describe_columns(table)
        job = partial(numbers, styles=[described[name].style for name in names])
        for block in map_batches(job, table.batches(names)):
            part, start = slice(start, start + len(block)), start + len(block)
            parts = self._weights(part), np.maximum(self._labels[part], 0), np.arange(len(block) + 1)
            members, is_present = sparse.csc_array(parts, shape=(self._k, len(block))), np.isfinite(block)
            sums += members @ np.where(is_present, block, 0)
            present += members @ is_present
            totals += members.sum(axis=1)
            has_gaps |= ~is_present.all(axis=0)
        for j, name in enumerate(names):
            yield _ratio(name, MEAN, is_feature, sums[:, j], present[:, j])
            if has_gaps[j]:
                yield _ratio(name, MISSING_SHARE, is_feature, np.maximum(totals - present[:, j], 0), totals)

    def _shares(self, columns: Iterable[tuple[str, Categories]], is_feature: bool, most: int) -> Iterator[Line]:
        for name, categories in columns:
            commonest = np.argsort(-categories.counts, kind="stable")[:most]
            shown = categories.in_terms_of([categories.names[at] for at in commonest])
            # The two negative codes take the last two places.
            width = len(shown.names) + 2
            bins = np.maximum(self._labels, 0) * np.int64(width) + shown.codes % width
            weights = np.bincount(bins, self._weights(slice(None)), self._k * width).reshape(self._k, width)
            figures = [f"share of {value}" for value in shown.names] + ["share of all others"]
            for figure, part in zip(figures[: len(categories.names)], weights.T, strict=False):
                yield _ratio(name, figure, is_feature, part, weights[:, :NO_CATEGORY].sum(axis=1))
            if weights[:, NO_CATEGORY].any():
                yield _ratio(name, MISSING_SHARE, is_feature, weights[:, NO_CATEGORY], weights.sum(axis=1))


def _ratio(column: str, figure: str, is_feature: bool, parts: np.ndarray, wholes: np.ndarray) -> Line:
    with np.errstate(all="ignore"):
        return Line(column, figure, is_feature, parts.sum() / wholes.sum(), parts / wholes)
