"""`fastkm predict`."""

from argparse import Namespace

from fastkm.kernels.threads.limits import limit_threads
from fastkm.loading import load_predictor
from fastkm.models.model import Model
from fastkm.reports.findings import headline, size_grid
from fastkm.reports.overview import Overview, number, some_of
from fastkm.tables.choosing import Roles, select_columns
from fastkm.tables.drift import share_drift
from fastkm.tables.encoding import Rows
from fastkm.tables.labelling import Labelling
from fastkm.tables.preparation import Preparation
from fastkm.tables.readers.reading import read_table
from fastkm.tables.reporting.summary import drift_notes, row_notes
from fastkm.tables.result import TableClusters

from .inputs import reading_options
from .outputs import announce, check_outputs, row_fields, size_fields, write_outputs


def run(arguments: Namespace) -> None:
    output = arguments.output or (None if arguments.json else "-")
    check_outputs(arguments, output, {}, arguments.file, arguments.model)
    fitted, text_column = load_predictor(arguments.model)
    with limit_threads(arguments.threads):
        if isinstance(fitted, Model | TableClusters):
            clusters, rows, labelling = _label_table(fitted, arguments)
            names, drift = clusters.given_names, clusters.drift_of(rows, labelling)
            table, fields, notes = rows.table, row_fields(rows), row_notes(rows)
        else:
            from .documents import label_documents

            table, column, labelling = label_documents(fitted, text_column, arguments)
            fields = {"n_rows": table.n_rows, "columns": [column], "features": [column], "left_out": {}}
            notes, names, drift = table.notes, None, share_drift(fitted.model, labelling.sizes)
    notes = notes + write_outputs(table, labelling, output, {}, names) + drift_notes(drift)
    fields |= size_fields(labelling) | {"drift": [found._asdict() for found in drift]}
    facts = [("Features", some_of(fields["features"])), ("RSS", number(fields["inertia"], 7))]
    grid = size_grid(labelling, names)
    announce(arguments, Overview(headline(table, fields["k"]), facts, [grid], notes), fields, output)


def _label_table(fitted: Model | TableClusters, arguments: Namespace) -> tuple[TableClusters, Rows, Labelling]:
    if arguments.text is not None:
        raise ValueError(f"--text needs a model of documents, but {arguments.model} was fitted on numbers")
    table, columns = read_table(arguments.file, **reading_options(arguments)), arguments.columns
    if isinstance(fitted, Model):
        # A model of an array has no preparation, and without names it takes the file's features as they come.
        preparation = Preparation(fitted.feature_names or [f"x{j}" for j in range(fitted.n_features)])
        if columns or not fitted.feature_names:
            selection = select_columns(table, Roles(columns))
            columns = selection.numeric
            if selection.vectors is not None:
                preparation = Preparation(vectors=selection.vectors)
        fitted = TableClusters(fitted, preparation)
    return fitted, *fitted.label(table, columns)
