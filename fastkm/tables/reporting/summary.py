"""The summary of a table's clusters."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastkm.analysis.summary import Summary, summarize
from fastkm.models.model import Model
from fastkm.options import Options
from fastkm.reports.findings import (
    add_quality,
    cards_of,
    convergence_notes,
    drawings,
    headline,
    size_grid,
    stability_cells,
)
from fastkm.reports.overview import Grid, Overview, Share, counted, number, some_of
from fastkm.tables.choosing import has_repeats
from fastkm.tables.columns.kinds import describe_columns
from fastkm.tables.columns.matrix import cells_at
from fastkm.tables.drift import Drift
from fastkm.tables.encoding import Rows
from fastkm.tables.profile import Line, Profiler
from fastkm.tables.result import Fit, TableClusters

from .descriptions import describe
from .quality import remote_clusters, separation_verdict

# In a table this short, the summary lists every row by name.
_MOST_LISTED = 30
_MOST_DRIFT_NOTES, _MOST_NAMED_ROWS = 10, 3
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


def drift_notes(findings: Sequence[Drift]) -> list[str]:
    """Of very many columns, those that changed most."""
    columns = [found.message for found in findings if found.kind == "column"]
    more = [f"{len(columns) - _MOST_DRIFT_NOTES:,} more changes in columns"] * (len(columns) > _MOST_DRIFT_NOTES)
    others = [found.message for found in findings if found.kind != "column"]
    return [f"drift: {message}" for message in (*columns[:_MOST_DRIFT_NOTES], *more, *others)]


def fit_notes(model: Model, fit: Fit) -> list[str]:
    notes, options = row_notes(fit.rows), fit.options
    is_raw = not options.scale and options.feature_weights is None and options.metric == "euclidean"
    if is_raw and fit.rows.preparation.vectors is None:
        notes += _dominance(model)
    if options.trim:
        n_trimmed = fit.rows.table.n_rows - len(fit.rows.unusable) - int(fit.labelling.sizes.sum())
        notes.append(f"{counted(n_trimmed, 'outlier')} moved no centre and got cluster -1")
        notes += _inflated_scales(model, fit)
    else:
        notes += [_remote_note(model, fit, *pair) for pair in remote_clusters(model)]
    if isinstance(earlier := options.init, Model):
        notes += drift_notes(fit.drift)
        if earlier.prices is not None and model.prices is None:
            notes.append("the earlier fit limited the sizes and this one does not; give the limits again to keep them")
        if earlier.space.m is not None:
            notes.append("the earlier fit was fuzzy c-means, and this one is k-means")
        if earlier.cutoff is not None and model.cutoff is None:
            notes.append("the earlier fit set outliers aside and this one does not; trim=... does so again")
    return notes + convergence_notes(model)


def distance_fact(rows: Rows, options: Options) -> tuple[str, str]:
    preparation, weights = rows.preparation, options.feature_weights
    if options.metric == "geographic":
        return "Distance", "geographic, in kilometres on the sphere"
    if isinstance(options.init, Model):
        return "Distance", f"{options.metric}, with the preparation, scaling and weights of the earlier model"
    scale = {None: "unscaled", "standard": "standardised"}.get(options.scale, f"{options.scale} scaling")
    parts = [
        options.metric,
        scale,
        f"{weights if isinstance(weights, str) else 'no' if weights is None else 'given'} weights",
    ]
    parts += [f"logarithms of {some_of(preparation.log)}"] * bool(preparation.log)
    parts += [f"categories of {some_of(preparation.categories)}"] * bool(preparation.categories)
    return "Distance", "; ".join([", ".join(parts[:3]), *parts[3:]])


def summary_of(clusters: TableClusters) -> Summary:
    model = clusters.model
    return summarize(model, clusters.fitted().rows.source, labels=None if model.prices is None else model.labels)


def table_overview(clusters: TableClusters, for_report: bool = False) -> Overview:
    fit, model = clusters.fitted(), clusters.model
    facts = [*column_facts(fit.rows), distance_fact(fit.rows, fit.options)]
    sizes, *described = _cluster_grids(clusters)
    lines = Profiler(fit.rows, clusters.labels, model.n_clusters).other_lines(5)
    others = _profile_grid("Columns that are no features", lines, clusters.names)
    grids = [grid for grid in (sizes, *described, _migration(clusters), _centers(clusters), others) if grid.cells]
    overview = Overview(headline(fit.rows.table, model.n_clusters), facts, grids, clusters.notes[:])
    if for_report:
        overview.cards = cards_of(sizes, *described)
        overview.findings = [_opening(clusters), *separation_verdict(model, fit)]
    add_quality(overview, model, fit.request, fit.choice, clusters.accuracy, fit.stability)
    return overview


def notebook_grids(clusters: TableClusters) -> list[Grid]:
    lines = clusters.profile_lines(clusters.fitted().rows, clusters.fitted().labelling)
    return [*_cluster_grids(clusters), _profile_grid("Profile", lines, clusters.names)]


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


def _inflated_scales(model: Model, fit: Fit) -> list[str]:
    """Columns are scaled before rows are trimmed, so one wild cell can still silence its column."""
    numeric = fit.rows.preparation.numeric
    if fit.options.scale not in ("standard", "minmax") or not numeric:
        return []
    indices, X = fit.rows.sample()
    kept = X[fit.labelling.labels[indices] >= 0][:, : len(numeric)]
    kept = kept if isinstance(kept, np.ndarray) else kept.toarray()
    ranges = np.fmax.reduce(kept, axis=0, initial=-np.inf) - np.fmin.reduce(kept, axis=0, initial=np.inf)
    # Without the outliers, a column's divisor would be its range, or for the standard deviation at most half of it.
    is_silenced = (ranges > 0) & (
        ranges * (2 if fit.options.scale == "minmax" else 0.5) < model.space.divisors[: len(numeric)]
    )
    names = some_of((repr(numeric[j]) for j in np.flatnonzero(is_silenced)), 5)
    return [f'outliers inflate the scale of {names}, which then hardly counts; try scale="robust"'] * bool(names)


def _remote_note(model: Model, fit: Fit, c: int, nearest: int) -> str:
    rows, members = fit.rows, np.flatnonzero(fit.labelling.labels == c)
    column, cause = _naming_column(rows), ""
    if rows.preparation.numeric and model.space.metric == "euclidean":
        n_numeric, pair = len(rows.preparation.numeric), model.centers[[c, nearest]]
        j = ((pair[0] - pair[1])[:n_numeric] ** 2 * model.space.weights[:n_numeric]).argmax()
        own, usual = (number(value, 4) for value in rows.preparation.in_original_units(pair)[:, j])
        cause = f", with {rows.preparation.numeric[j]!r} at {own} against {usual} in cluster {nearest}"
    shown = ", ".join(map(repr if column else str, _row_names(rows, column, members[:_MOST_NAMED_ROWS].tolist())))
    return (
        f"cluster {c} is only {counted(len(members), 'remote row')} ({column or 'row'} {shown}"
        f"{', ...' * (len(members) > _MOST_NAMED_ROWS)}){cause}: likely outliers, which trim=... sets aside"
    )


def _opening(clusters: TableClusters) -> str:
    sizes, k = clusters.model.cluster_sizes, clusters.model.n_clusters
    start = f"{counted(int(sizes.sum()), 'row')} form {counted(k, 'cluster')} by {some_of(clusters.features, 6)}."
    if sizes.min() == sizes.max():
        return start
    largest, smallest = (
        f"{clusters.names[c]}, has {sizes[c] / sizes.sum():.1%}" for c in (sizes.argmax(), sizes.argmin())
    )
    return f"{start} The largest, {largest} of them; the smallest, {smallest}."


def _cluster_grids(clusters: TableClusters) -> list[Grid]:
    """The sizes with the typical rows, and the descriptions unless there is only one cluster."""
    fit, model, k = clusters.fitted(), clusters.model, clusters.model.n_clusters
    summary, column = summary_of(clusters), _naming_column(fit.rows)
    lists_all = column is not None and fit.rows.table.n_rows <= _MOST_LISTED
    members = [np.flatnonzero(clusters.labels == c) for c in range(k)] if lists_all else summary.typical_rows
    shown = iter(_row_names(fit.rows, column, np.concatenate(members).tolist()))
    columns = {
        "weight": None if fit.rows.sample_weight is None else model.cluster_weights.tolist(),
        "stability": stability_cells(fit.stability),
        "top terms": [", ".join(terms) for terms in fit.top_terms] if fit.top_terms else None,
        "members" if lists_all else f"typical {column or 'rows'}": [
            ", ".join(str(next(shown)) for _ in some) for some in members
        ],
    }
    sizes = size_grid(fit.labelling, clusters.given_names, "rows", **columns)
    overall, neighbours = zip(*describe(clusters, summary.contrasts), strict=True)
    first = "place" if model.space.metric == "geographic" else "set apart by"
    parts = ("Against all rows", first, overall), ("Against the nearest cluster", "compared with", neighbours)
    return [sizes] + [
        Grid(
            title,
            ["cluster", heading],
            [[line[0], text] for line, text in zip(sizes.cells, texts, strict=True)],
            is_on_cards=True,
        )
        for title, heading, texts in parts
        if any(texts)
    ]


def _naming_column(rows: Rows) -> str | None:
    """The first column that is no feature and tells the rows apart."""
    table, described = rows.table, describe_columns(rows.table)
    for name in rows.left_out:
        is_complete = described[name].objection in _NAMING_REASONS and not table.rows.column(name).null_count
        if is_complete and not has_repeats(table, name):
            return name
    return None


def _row_names(rows: Rows, column: str | None, indices: list[int]) -> list[Any]:
    return cells_at(rows.table, column, indices) if column else list(map(rows.table.row_number, indices))


def _migration(clusters: TableClusters) -> Grid:
    moves: dict[int, dict[int, int]] = {}
    for before, after, count in [] if clusters.migration is None else clusters.migration.tolist():
        moves.setdefault(before, {})[after] = count
    cells = []
    for before, counts in moves.items():
        total, stayed = sum(counts.values()), counts.pop(before, 0)
        went = (f"{after} ({count:,})" for after, count in sorted(counts.items(), key=lambda move: -move[1]))
        cells.append([before, total, Share(stayed / total), some_of(went, 6)])
    return Grid("How the rows migrated", ["under the earlier model", "rows", "stayed", "moved to (rows)"], cells)


def _centers(clusters: TableClusters) -> Grid:
    """A vector's elements say nothing to a reader."""
    fit, preparation = clusters.fitted(), clusters.preparation
    is_weighted = fit.options.feature_weights is not None and not preparation.categories
    is_weighted = is_weighted and bool((clusters.model.feature_weights != 1).any())
    header = ["feature", *(["weight"] * is_weighted), *clusters.names]
    if preparation.vectors is not None:
        return Grid("Centres", header, [])
    lines = np.column_stack([*([clusters.model.feature_weights] * is_weighted), clusters.centers.T]).tolist()
    names = [f"{name} (log average)" if name in preparation.log else name for name in fit.rows.feature_names]
    cells = [[name, *line] for name, line in zip(names, lines, strict=True)]
    shares: list[list[Any]] = [[name, *map(Share, np.abs(line))] for name, *line in cells[len(preparation.numeric) :]]
    if preparation.is_sparse:  # Few of so many are shown.
        shares.sort(key=lambda line: -max(line[1:]))
    return Grid("Centres", header, cells[: len(preparation.numeric)] + shares, n_headings=1 + is_weighted)


def _profile_grid(title: str, lines: list[Line], names: list[str]) -> Grid:
    cells = []
    for line in lines:
        kind = Share if line.figure.startswith("share") else int if line.figure == "count" else float
        cells.append([line.column, line.figure, *map(kind, [line.overall, *line.values])])
    return Grid(title, ["column", "figure", "overall", *names], cells, n_headings=3)
