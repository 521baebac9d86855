"""A table's rows as the matrix that k-means takes, for a fit or for a model's prediction."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastkm.backends import Source, open_source
from fastkm.core.spill import release
from fastkm.tables.columns.categories import NO_CATEGORY, UNSEEN, Categories, read_categories
from fastkm.tables.columns.matrix import Blocks, joined, number_blocks, stored_matrix, vector_blocks, vector_width

from .choosing import Selection
from .errors import listed, quoted
from .preparation import Preparation
from .table import Table

# This share of a column's magnitudes may lie where its logarithmic scale is still linear.
_LINEAR_SHARE = 0.05
_MOST_SAMPLED_ROWS, _LEAST_SAMPLED_ROWS, _SAMPLED_CELLS = 20_000, 200, 1 << 21


@dataclasses.dataclass
class Rows:
    table: Table
    preparation: Preparation
    #: An array, which may be on disk, or a CSR matrix.
    X: Any = None
    #: The missing cells of each column that has some.
    missing: Counter[str] = dataclasses.field(default_factory=Counter)
    #: Whether X marks those as NaN. Otherwise they were filled.
    has_nan: bool = False
    #: The indices of the rows without a usable cell, which get label -1.
    unusable: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.intp))
    sample_weight: np.ndarray | None = None
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def feature_names(self) -> list[str]:
        return self.preparation.feature_names(self.X.shape[1])

    @property
    def source(self) -> Source:
        """With the features' names, which the model then keeps and errors then use."""
        weights = self.sample_weight
        if len(self.unusable) and self.preparation.is_sparse:  # Their gaps were filled.
            weights = np.ones(self.X.shape[0]) if weights is None else weights.copy()
            weights[self.unusable] = 0
        source = open_source(self.X, weights)
        source.names = self.feature_names
        return source

    def sample(self, most: int = _MOST_SAMPLED_ROWS) -> tuple[np.ndarray, Any]:
        """The indices and the features of usable rows, all or drawn at random, and the same at each call."""
        n, width = self.X.shape[0], len(self.preparation.columns) if self.preparation.is_sparse else self.X.shape[1]
        size = min(n - len(self.unusable), most, max(_LEAST_SAMPLED_ROWS, _SAMPLED_CELLS // width))
        ranks = np.sort(np.random.default_rng(0).choice(n - len(self.unusable), size, replace=False))
        indices = ranks + np.searchsorted(self.unusable - np.arange(len(self.unusable)), ranks, "right")
        if self.preparation.is_sparse:
            return indices, self.X[indices]
        parts = []
        for part in np.array_split(indices, 1 + size // _LEAST_SAMPLED_ROWS):
            parts.append(np.array(self.X[part]))
            release(self.X)  # Each row that is read maps its neighbours too.
        return indices, np.concatenate(parts)


def encode_for_fit(table: Table, selection: Selection, missing: str, metric: str) -> Rows:
    log = {name: _log_scale(table, name) for name in selection.log}
    names = {column: found.names for column, found in selection.categories.items()}
    preparation = Preparation(selection.numeric, log, names, selection.vectors, missing)
    rows = Rows(table, preparation, left_out=selection.left_out)
    width = None if selection.vectors is None else vector_width(table, selection.vectors)
    _Encoder(rows, preparation.columns, list(selection.categories.values()), metric).run(width)
    return rows


def encode_for_model(
    table: Table, preparation: Preparation, metric: str, n_features: int, columns: Sequence[Any] | None = None
) -> Rows:
    """`columns` stand for the model's, in its order. A name of the model is never taken for a position."""
    wanted = preparation.columns
    found = list(map(table.find, columns)) if columns else [table.find(name, by_position=False) for name in wanted]
    if len(found) != len(wanted):
        raise ValueError(
            f"the model has {len(wanted)} features, not the {len(found)} taken from {table.label} ({listed(found)}); "
            "list them in the model's order with columns=..."
        )
    if len(set(found)) < len(found):
        raise ValueError(f"{table.label} lacks a separate column for each of {listed(wanted)}")
    categories = []
    for name, known in zip(found[len(preparation.numeric) :], preparation.categories.values(), strict=False):
        cells = read_categories(table, name)
        categories.append(cells.in_terms_of(known))
        if unseen := sorted(set(cells.names) - set(known)):
            count = np.count_nonzero(categories[-1].codes == UNSEEN)
            table.notes.append(f"{count:,} row(s) have a {quoted(name)} that the fit did not see: {listed(unseen, 3)}")
    rows = Rows(table, preparation, left_out=dict.fromkeys(sorted(set(table.columns) - set(found)), "not chosen"))
    _Encoder(rows, found, categories, metric).run(None if preparation.vectors is None else n_features)
    return rows


def read_row_weights(table: Table, name: str) -> np.ndarray:
    weights = np.concatenate([block[:, 0] for _, block in number_blocks(table, [name])], dtype=np.float64)
    for row in np.flatnonzero(~(weights >= 0))[:1].tolist():
        raise table.cell_error(row, name, "a row's weight must be a number of at least 0")
    return weights


def known_classes(table: Table, name: str) -> np.ndarray:
    """A column's cells as class names."""
    classes = table.strings(name).str.strip_chars()
    if (empty := classes.index_of("")) is not None:
        raise table.cell_error(empty, name, "the class is empty")
    return classes.to_numpy()


def _log_scale(table: Table, name: str) -> float:
    """1, which gives log(1 + x), unless many values are smaller: then the power of ten below most of them."""
    decades = np.zeros(325, np.int64)  # Counted down from 1 to the smallest float.
    for _, block in number_blocks(table, [name]):
        magnitudes = np.abs(block[np.abs(block) > 0])
        decades += np.bincount(np.ceil(-np.log10(np.minimum(magnitudes, 1))).astype(int), minlength=len(decades))
    return 10.0 ** -int(np.argmax(decades.cumsum() >= (1 - _LINEAR_SHARE) * decades.sum()))


@dataclasses.dataclass
class _Encoder:
    """Fills in `rows`. `names` are the table's columns for those of the preparation."""

    rows: Rows
    names: list[str]
    categories: list[Categories]
    metric: str

    def run(self, vector_length: int | None) -> None:
        rows, table, preparation = self.rows, self.rows.table, self.rows.preparation
        numeric, n_dense = self.names[: len(preparation.numeric)], len(preparation.numeric)
        n_dense += 0 if preparation.is_sparse else preparation.n_indicators
        if vector_length is not None:
            blocks = vector_blocks(table, self.names[0], vector_length)
        else:
            blocks = number_blocks(table, numeric, n_dense) if numeric else iter([(0, np.zeros((table.n_rows, 0)))])
        self._unusable: list[np.ndarray] = []
        blocks = self._with_gaps_counted(blocks, vector_length is not None)

        stored = None if preparation.log or self.categories else stored_matrix(table, self.names)
        if stored is not None and vector_length in (None, stored.shape[1]):
            has_gaps = any([np.isnan(block).any() for _, block in blocks])  # noqa: C419  # Every block is checked.
            blocks = iter([(0, stored)])
            rows.X = stored if self.metric != "cosine" or not has_gaps else None
        if rows.X is None:
            rows.X = joined(table, ((start, self._features(start, block)) for start, block in blocks))
        rows.unusable = np.concatenate(self._unusable)
        rows.has_nan = bool(rows.missing) and self.metric != "cosine" and not preparation.is_sparse
        if preparation.is_sparse:
            rows.X = self._with_sparse_indicators(rows.X)

    def _with_gaps_counted(self, blocks: Blocks, are_vectors: bool) -> Blocks:
        rows = self.rows
        for start, block in blocks:
            gaps, codes = np.isnan(block), [found.codes[start : start + len(block)] for found in self.categories]
            is_usable: Any = np.ones(0, bool)
            if gaps.any() or any((part < 0).any() for part in codes):
                gaps = np.column_stack(
                    [gaps.any(axis=1) if are_vectors else gaps, *(part == NO_CATEGORY for part in codes)]
                )
                if rows.preparation.missing == "error" and gaps.any():
                    row, at = np.argwhere(gaps)[0].tolist()
                    problem = (
                        'the cell is empty; fill it, leave the column out with ignore=..., or use missing="ignore"'
                    )
                    raise rows.table.cell_error(start + row, self.names[at], problem)
                counts = gaps.sum(axis=0)
                rows.missing.update({self.names[at]: int(counts[at]) for at in np.flatnonzero(counts)})
                # Half of a place is no place.
                is_usable = ~gaps.any(axis=1) if self.metric == "geographic" else ~np.isnan(block).all(axis=1)
                for part in codes:
                    is_usable |= part >= 0
            self._unusable.append(start + np.flatnonzero(~is_usable))
            yield start, block

    def _features(self, start: int, block: np.ndarray) -> np.ndarray:
        preparation = self.rows.preparation
        if self.categories and not preparation.is_sparse:
            block = np.column_stack([block, *(_indicators(found, start, len(block)) for found in self.categories)])
        elif preparation.log:
            block = block.copy("K")
        preparation.take_logarithms(block)
        return np.nan_to_num(block) if self.metric == "cosine" else block  # A cosine cannot leave a cell out.

    def _with_sparse_indicators(self, numeric: np.ndarray) -> Any:
        from scipy import sparse  # Most tables need not import this.

        preparation, (n, d) = self.rows.preparation, numeric.shape
        if preparation.means is None:
            preparation.means = [float(np.nanmean(column, dtype=np.float64)) for column in numeric.T]
        values, columns = np.ones((n, d + len(self.categories))), np.empty((n, d + len(self.categories)), np.int32)
        values[:, :d], columns[:, :d] = np.nan_to_num(numeric - preparation.means), np.arange(d)
        first = d
        for at, found in enumerate(self.categories, d):
            values[:, at], columns[:, at] = found.codes >= 0, first + np.maximum(found.codes, 0)
            first += len(found.names)
        starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32 if values.size < 2**31 else np.int64)
        return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(n, first))


def _indicators(categories: Categories, start: int, count: int) -> np.ndarray:
    """All missing for an empty cell, and all 0 for an unseen category."""
    n = len(categories.names)
    return np.vstack([np.eye(n), np.zeros(n), np.full(n, np.nan)])[categories.codes[start : start + count]]
