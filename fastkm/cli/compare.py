"""`fastkm compare`."""

import sys
from argparse import Namespace

import numpy as np

from fastkm.analysis.compare import compare_weightings
from fastkm.backends import open_source
from fastkm.reports.overview import Overview, counted
from fastkm.tables.choosing import Roles
from fastkm.tables.clustering import check_k, prepare
from fastkm.tables.encoding import known_classes
from fastkm.tables.reporting.summary import column_facts, row_notes

from .inputs import column_roles, fit_options, reading_options
from .outputs import announce, row_fields
from .terminal import in_command_terms, write


def run(arguments: Namespace) -> None:
    options = fit_options(arguments)
    if options.get("scale", "auto") == "auto":  # Standardised columns would all get the same weight.
        options["scale"] = "none"
    rows, settings = prepare(arguments.file, Roles(**column_roles(arguments)), **options, **reading_options(arguments))
    table, source = rows.table, rows.source
    classes = known_classes(table, table.find(arguments.truth))
    if len(rows.unusable):
        source, classes = open_source(np.delete(rows.X, rows.unusable, axis=0)), np.delete(classes, rows.unusable)
        source.names = rows.feature_names
    check_k(arguments.k or 1, len(classes), table.label)
    options |= {"scale": settings.scale, "missing": settings.missing}
    comparison = compare_weightings(source, classes, arguments.k, n_runs=arguments.runs, **options)
    outcomes = {
        name: {field: value for field, value in outcome._asdict().items() if field != "model"}
        for name, outcome in comparison.items()
    }
    title, notes = f"{table.label}: {counted(table.n_rows, 'row')}", row_notes(rows)
    fields = row_fields(rows) | {"weightings": outcomes, "skipped": comparison.skipped}
    announce(arguments, Overview(title, column_facts(rows), [], notes), fields)
    if not arguments.json:
        write(f"\n{in_command_terms(comparison)}", sys.stdout)
