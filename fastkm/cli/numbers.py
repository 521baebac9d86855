"""Clustering the numeric columns of a table."""

from argparse import Namespace
from typing import Any

import numpy as np

from fastkm.analysis.summary import summarize
from fastkm.models.model import Model
from fastkm.reports.overview import Grid, Overview

from .findings import Findings, fit_rows, headline, size_cells
from .inputs import Rows, read_rows
from .labelling import Labelling

# In a table this short, the summary lists every row by name.
_MOST_LISTED = 30
_DOMINANT_SHARE = 0.95


def cluster_numbers(arguments: Namespace, options: dict[str, Any]) -> Findings:
    rows = read_rows(arguments)
    model, labelling, choice = fit_rows(rows, rows.problem(arguments, options), arguments)
    overview = Overview(headline(rows.table, model.n_clusters), rows.facts, [], list(rows.table.notes))
    overview.facts.append(("Distance", _distance(model, arguments)))
    if not (arguments.scale or arguments.weights or model.space.objective.normalizes_rows):
        overview.notes += _dominance(model)
    if arguments.report or not arguments.json:
        overview.grids += [_clusters(rows, model, labelling), _centers(model, bool(arguments.weights))]
    fields = rows.fields | {"centers": model.centers, "feature_weights": model.feature_weights}
    fields["scale"] = arguments.scale
    return Findings(rows, rows.features.names, model, choice, labelling, overview, fields)


def _distance(model: Model, arguments: Namespace) -> str:
    scale = f"{arguments.scale} scaling" if arguments.scale else "unscaled"
    weights = "given" if isinstance(arguments.weights, dict) else arguments.weights or "no"
    return f"{model.space.metric}, {scale}, {weights} weights"


def _dominance(model: Model) -> list[str]:
    """A column in large units decides unscaled clusters alone, which is rarely meant."""
    with np.errstate(all="ignore"):
        centers, sizes = model.centers.astype(float), model.cluster_sizes
        between = sizes @ (centers - sizes @ centers / sizes.sum()) ** 2
        shares = between / between.sum()
    if model.n_features < 2 or not shares.max() >= _DOMINANT_SHARE:
        return []
    name = (model.feature_names or [])[shares.argmax()]
    return [f"{name!r} alone makes {shares.max():.0%} of the separation; if units differ, try --scale standard"]


def _clusters(rows: Rows, model: Model, labelling: Labelling) -> Grid:
    summary, table = summarize(model, rows.source), rows.table
    column = _naming_column(rows)
    lists_all = column is not None and table.n_rows <= _MOST_LISTED
    cells = size_cells(labelling)
    for c, line in enumerate(cells):
        line.append(", ".join(f"{'high' if by > 0 else 'low'} {name}" for name, by in summary.distinctive[c]))
        places = (np.flatnonzero(labelling.labels == c) if lists_all else summary.typical_rows[c]).tolist()
        line.append(", ".join(str(table.cells(column)[at] if column else table.row_number(at)) for at in places))
    last = "members" if lists_all else f"typical {column or 'rows'}"
    return Grid("Clusters", ["cluster", "rows", "share", "RSS", "set apart by", last], cells)


def _naming_column(rows: Rows) -> str | None:
    """The first column that is no feature and tells the rows apart, if all rows are at hand."""
    table = rows.table
    for name, reason in rows.features.left_out.items() if table.frame.height == table.n_rows else ():
        cells = table.cells(name)
        if reason in ("text", "looks like an ID") and not cells.has_nulls() and table.sample(name).is_unique().all():
            return name
    return None


def _centers(model: Model, is_weighted: bool) -> Grid:
    weights = [model.feature_weights] if is_weighted else []
    names = model.feature_names or []
    header = ["feature", *(["weight"] * is_weighted), *(f"cluster {c}" for c in range(model.n_clusters))]
    values = np.column_stack([*weights, model.centers.T]).tolist()
    return Grid("Centres", header, [[name, *line] for name, line in zip(names, values, strict=True)])
