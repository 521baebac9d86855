"""`fastkm predict`."""

from argparse import Namespace

from fastkm.kernels.threads.limits import limit_threads
from fastkm.loading import load_predictor
from fastkm.models.model import Model
from fastkm.reports.overview import Grid, Overview, number, some_of
from fastkm.tables import select_features, select_model_features

from .findings import headline, size_cells, size_fields
from .inputs import Rows, open_table
from .labelling import label_rows
from .outputs import announce, check_outputs, write_outputs


def run(arguments: Namespace) -> None:
    output = arguments.output or (None if arguments.json else "-")
    check_outputs(arguments, output, {}, arguments.file, arguments.model)
    model, text_column = load_predictor(arguments.model)
    if isinstance(model, Model):
        rows = _model_rows(model, arguments)
    else:
        from .documents import document_rows

        model, rows = model.model, document_rows(model, text_column, arguments)
    with limit_threads(arguments.threads):
        labelling = label_rows(model, rows.features.matrix)
    notes = rows.table.notes + write_outputs(rows.table, labelling, output, {})
    fields = rows.fields | size_fields(labelling)
    facts = [("Features", some_of(rows.features.names)), ("RSS", number(fields["inertia"], 7))]
    grid = Grid("Clusters", ["cluster", "rows", "share", "RSS"], size_cells(labelling))
    announce(arguments, Overview(headline(rows.table, model.n_clusters), facts, [grid], notes), fields, output)


def _model_rows(model: Model, arguments: Namespace) -> Rows:
    if arguments.text is not None:
        raise ValueError(f"--text needs a model of documents, but {arguments.model} was fitted on numbers")
    table = open_table(arguments)
    if model.feature_names and not arguments.columns:
        return Rows(table, select_model_features(table, model.feature_names))
    features = select_features(table, arguments.columns)
    if len(features.names) != model.n_features:
        raise ValueError(
            f"the model has {model.n_features} features, not the {len(features.names)} taken from {table.label} "
            f"({some_of(features.names)}); list them in the model's order with --columns"
        )
    return Rows(table, features)
