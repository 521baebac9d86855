"""`fastkm compare`."""

import sys
from argparse import Namespace

from fastkm.analysis.compare import compare_weightings
from fastkm.reports.overview import Overview, counted

from .inputs import check_k, fit_options, read_rows
from .terminal import show, show_json, write


def run(arguments: Namespace) -> None:
    options = fit_options(arguments)
    rows = read_rows(arguments)
    check_k(arguments.k or 1, rows.table)
    comparison = compare_weightings(rows.source, rows.features.truth, arguments.k, n_runs=arguments.runs, **options)
    if arguments.json:
        outcomes = {
            name: {field: value for field, value in outcome._asdict().items() if field != "model"}
            for name, outcome in comparison.items()
        }
        show_json(rows.fields | {"weightings": outcomes, "skipped": comparison.skipped})
    else:
        title = f"{rows.table.label}: {counted(rows.table.n_rows, 'row')}"
        show(Overview(title, rows.facts, [], rows.table.notes), sys.stdout)
        write(f"\n{comparison}", sys.stdout)
