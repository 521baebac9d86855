"""The summary of a table's clusters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastkm.analysis.summary import summarize
from fastkm.models.model import Model
from fastkm.options import Options
from fastkm.tables.choosing import has_repeats
from fastkm.tables.columns.matrix import cells_at
from fastkm.tables.encoding import Rows
from fastkm.tables.profile import MEAN, Profiler
from fastkm.tables.result import Fit, TableClusters

from .findings import add_quality, convergence_notes, drawings, headline, size_cells
from .overview import Grid, Overview, Share, counted, some_of

# In a table this short, the summary lists every row by name.
_MOST_LISTED = 30
_DOMINANT_SHARE = 0.95
_NAMING_REASONS = "text", "looks like an ID", "the index", "codes with leading zeros"


def column_facts(rows: Rows) -> list[tuple[str, str]]:
    facts = [("Features", some_of(rows.preparation.columns))]
    if rows.left_out:
        facts.append(("Left out", some_of(f"{name} ({reason})" for name, reason in rows.left_out.items())))
    return facts


def row_notes(rows: Rows) -> list[str]:
    """What the reader skipped, and what became of the missing cells."""
    notes = list(rows.table.notes)
    if rows.missing:
        treatment = "are left out of the distances and the centres" if rows.has_nan else "count as 0"
        if rows.preparation.is_sparse:
            treatment = "count as their column's mean, or as no category, since so many categories need a sparse matrix"
        counts = some_of(f"{name} {count:,}" for name, count in rows.missing.items())
        notes.append(f"missing cells {treatment}: {counts}")
    if len(rows.unusable):
        notes.append(f"{counted(len(rows.unusable), 'row')} without a usable cell got cluster -1")
    return notes


def fit_notes(model: Model, fit: Fit) -> list[str]:
    notes, options = row_notes(fit.rows), fit.options
    is_raw = not options.scale and options.feature_weights is None and options.metric == "euclidean"
    if is_raw and fit.rows.preparation.vectors is None:
        notes += _dominance(model)
    return notes + convergence_notes(model)


def distance_fact(rows: Rows, options: Options) -> tuple[str, str]:
    preparation, weights = rows.preparation, options.feature_weights
    if options.metric == "geographic":
        return "Distance", "geographic, in kilometres on the sphere"
    scale = {None: "unscaled", "standard": "standardised"}.get(options.scale, f"{options.scale} scaling")
    parts = [
        options.metric,
        scale,
        f"{weights if isinstance(weights, str) else 'no' if weights is None else 'given'} weights",
    ]
    parts += [f"logarithms of {some_of(preparation.log)}"] * bool(preparation.log)
    parts += [f"categories of {some_of(preparation.categories)}"] * bool(preparation.categories)
    return "Distance", "; ".join([", ".join(parts[:3]), *parts[3:]])


def table_overview(clusters: TableClusters) -> Overview:
    fit, model = clusters.fitted(), clusters.model
    facts = [*column_facts(fit.rows), distance_fact(fit.rows, fit.options)]
    grids = [_clusters(clusters), _centers(clusters), _other_columns(clusters)]
    overview = Overview(
        headline(fit.rows.table, model.n_clusters), facts, [g for g in grids if g.cells], clusters.notes[:]
    )
    add_quality(overview, model, fit.choice, clusters.accuracy)
    return overview


def table_drawings(clusters: TableClusters) -> dict[str, Callable[[Any], Any]]:
    fit = clusters.fitted()
    names = [f"log {name}" if name in clusters.preparation.log else name for name in fit.rows.feature_names]
    n_centered = len(clusters.preparation.means or ())
    names[:n_centered] = [f"{name} less its mean" for name in names[:n_centered]]
    return drawings(clusters.model, fit.rows.X, names, fit.choice)


def _dominance(model: Model) -> list[str]:
    """A column in large units decides unscaled clusters alone, which is rarely meant."""
    with np.errstate(all="ignore"):
        centers, sizes = model.centers.astype(float), model.cluster_sizes
        between = sizes @ (centers - sizes @ centers / sizes.sum()) ** 2 * model.feature_weights
        shares = between / between.sum()
    if model.n_features < 2 or np.count_nonzero(sizes) < 2 or not shares.max() >= _DOMINANT_SHARE:
        return []
    name = (model.feature_names or [])[shares.argmax()]
    return [f'{name!r} alone makes {shares.max():.0%} of the separation; if units differ, try scale="standard"']


def _clusters(clusters: TableClusters) -> Grid:
    fit, k = clusters.fitted(), clusters.model.n_clusters
    summary, table, column = summarize(clusters.model, fit.rows.source), fit.rows.table, _naming_column(fit.rows)
    lists_all = column is not None and table.n_rows <= _MOST_LISTED
    members = [np.flatnonzero(clusters.labels == c) for c in range(k)] if lists_all else summary.typical_rows
    places = np.concatenate(members).tolist()
    shown = dict(zip(places, cells_at(table, column, places) if column else map(table.row_number, places), strict=True))
    cells = size_cells(fit.labelling)
    for c, line in enumerate(cells):
        contrasts = (f"{'high' if by > 0 else 'low'} {name}" for name, by in summary.distinctive[c])
        line.append(", ".join(fit.top_terms[c] if fit.top_terms else contrasts))
        line.append(", ".join(str(shown[at]) for at in members[c].tolist()))
        line[0] = c if clusters.names[c] == f"cluster {c}" else f"{c}: {clusters.names[c]}"
    last = "members" if lists_all else f"typical {column or 'rows'}"
    return Grid(
        "Clusters", ["cluster", "rows", "share", "RSS", "top terms" if fit.top_terms else "set apart by", last], cells
    )


def _naming_column(rows: Rows) -> str | None:
    """The first column that is no feature and tells the rows apart, if all rows are at hand."""
    table = rows.table
    for name, reason in rows.left_out.items() if table.rows.num_rows == table.n_rows else ():
        if reason in _NAMING_REASONS and not table.rows.column(name).null_count and not has_repeats(table, name):
            return name
    return None


def _centers(clusters: TableClusters) -> Grid:
    """A vector's elements say nothing to a reader."""
    fit, preparation = clusters.fitted(), clusters.preparation
    is_weighted = fit.options.feature_weights is not None and not preparation.categories
    header = ["feature", *(["weight"] * is_weighted), *clusters.names]
    if preparation.vectors is not None:
        return Grid("Centres", header, [])
    lines = np.column_stack([*([clusters.model.feature_weights] * is_weighted), clusters.centers.T]).tolist()
    names = [f"{name} (log average)" if name in preparation.log else name for name in fit.rows.feature_names]
    cells = [[name, *line] for name, line in zip(names, lines, strict=True)]
    shares: list[list[Any]] = [[name, *map(Share, np.abs(line))] for name, *line in cells[len(preparation.numeric) :]]
    if preparation.is_sparse:  # Few of so many are shown.
        shares.sort(key=lambda line: -max(line[1:]))
    return Grid("Centres", header, cells[: len(preparation.numeric)] + shares)


def _other_columns(clusters: TableClusters) -> Grid:
    cells = [
        [line.column, line.figure, *map(float if line.figure == MEAN else Share, [line.overall, *line.values])]
        for line in Profiler(clusters.fitted().rows, clusters.labels, clusters.model.n_clusters).other_lines(5)
    ]
    return Grid("Columns that are no features", ["column", "figure", "overall", *clusters.names], cells)
