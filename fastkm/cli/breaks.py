"""`fastkm breaks`."""

from argparse import Namespace

import numpy as np

from fastkm.reports.overview import Grid, Overview, counted, number
from fastkm.tables.choosing import Roles
from fastkm.tables.clustering import check_k, prepare
from fastkm.tables.reporting.summary import row_notes
from fastkm.tables.writing import write_table
from fastkm.variants.breaks import breaks

from .inputs import reading_options
from .outputs import announce, check_outputs

# Edges go into a legend, and may differ only in their later digits.
_DIGITS = 12


def run(arguments: Namespace) -> None:
    check_outputs(arguments, arguments.output, {}, arguments.file)
    roles = Roles(columns=[arguments.column], row_weight=arguments.row_weight)
    rows, _ = prepare(arguments.file, roles, **reading_options(arguments))
    table, name = rows.table, rows.preparation.columns[0]
    if rows.X.shape[1] != 1:
        raise ValueError(f"column {name!r} holds vectors, but breaks need one number in each row")
    has_value = ~np.isnan(rows.X[:, 0])
    if arguments.k != "auto":
        check_k(arguments.k, int(has_value.sum()), table.label)
    weights = None if rows.sample_weight is None else rows.sample_weight[has_value]
    result = breaks(rows.X[has_value], arguments.k, sample_weight=weights, n_threads=arguments.threads)
    notes = row_notes(rows)
    if arguments.output is not None:
        labels = np.full(table.n_rows, -1, np.int32)
        labels[has_value] = np.asarray(result.labels)
        (added,) = write_table(table, {"cluster": labels}, arguments.output)
        notes += [f"the table already has a column 'cluster', so the new one is {added!r}"] * (added != "cluster")

    edges = result.edges
    # As many digits as tell the edges apart.
    digits = next(
        (count for count in range(5, _DIGITS) if len({f"{edge:.{count}g}" for edge in edges}) == len(set(edges))),
        _DIGITS,
    )
    cells = [
        [c, *(number(float(value), digits) for value in (edges[c], edges[c + 1], center)), int(size)]
        for c, (center, size) in enumerate(zip(result.centers, result.sizes, strict=True))
    ]
    overview = Overview(
        f"{table.label}: {counted(table.n_rows, 'row')}",
        [("Column", name), ("RSS", number(result.inertia))],
        [Grid("Classes", ["cluster", "from", "to", "mean", "rows"], cells)],
        notes,
    )
    fields = {"n_rows": table.n_rows, "column": name, "k": len(cells), "edges": edges, "centers": result.centers}
    announce(arguments, overview, fields | {"sizes": result.sizes, "inertia": result.inertia}, arguments.output)
