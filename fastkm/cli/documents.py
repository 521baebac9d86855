"""Clustering a column of text, or a file with one document a line."""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np

from fastkm.analysis.stability import stability
from fastkm.options import Options
from fastkm.problem import Problem
from fastkm.reports.findings import (
    add_quality,
    cards_of,
    convergence_notes,
    drawings,
    headline,
    labelled_accuracy,
    size_grid,
    stability_cells,
)
from fastkm.reports.overview import Grid, Overview, counted
from fastkm.tables.encoding import known_classes, read_row_weights
from fastkm.tables.labelling import Labelling, label_fit, label_rows, number_by_size
from fastkm.tables.readers.reading import read_documents
from fastkm.tables.request import Request
from fastkm.tables.table import Table
from fastkm.text.documents import DocumentClusters, vectorize_documents

from .inputs import fit_options, reading_options, request_options, stop_words
from .outputs import Findings, fit_fields

_TERMS = 10
_EXCERPT_CHARACTERS = 300


def cluster_text(arguments: Namespace) -> Findings:
    _refuse_for_text(arguments, "columns", "ignore", "weights", "scale", "missing", "categorical", "log", "lat", "lon")
    for option, value in ("--from", arguments.earlier), ("--names", arguments.names):
        if value is not None:
            raise ValueError(f"{option} applies to a table's clusters, and cannot be combined with --text")
    request = Request(**request_options(arguments), trim=arguments.outliers)
    if arguments.metric == "euclidean":
        raise ValueError("--metric euclidean does not apply to documents, which are compared by cosine")
    options = Options.parse(fit_options(arguments) | {"metric": "cosine"})
    table, column, texts = _read(arguments, arguments.text)
    classes = None if arguments.truth is None else known_classes(table, table.find(arguments.truth))
    weights = None if arguments.row_weight is None else read_row_weights(table, table.find(arguments.row_weight))
    X, vocabulary, idf = vectorize_documents(texts, stop_words=stop_words(arguments))
    model, choice = request.fit(Problem(X, weights, options), table.label)
    labelling = (label_fit if request.fixes_numbers else number_by_size)(model, X, _without_terms(table, X))
    overlaps = stability(model, X, random_state=arguments.seed, sample_weight=weights) if request.stability else None
    clusters = DocumentClusters(model, vocabulary, idf, 1 - labelling.distances)
    terms, typical = clusters.top_terms(_TERMS), clusters.typical_documents(1)

    columns = {"stability": stability_cells(overlaps), "top terms": list(map(", ".join, terms))}
    excerpts = [[c, table.row_number(at), _excerpt(texts[at])] for c, few in enumerate(typical) for at in few.tolist()]
    grids = [
        size_grid(labelling, None, "documents", **columns),
        Grid("The most typical document of each", ["cluster", "row", "text"], excerpts),
    ]
    facts = [("Text", f"{column}, with {counted(len(vocabulary), 'term')}"), ("Distance", "cosine, on TF-IDF")]
    overview = Overview(
        headline(table, model.n_clusters, "document"), facts, grids, table.notes + convergence_notes(model)
    )
    accuracy = None if classes is None else labelled_accuracy(classes, labelling.labels)
    overview.cards = cards_of(grids[0])
    overview.findings.append(f"The documents form {counted(model.n_clusters, 'cluster')} by the words that they share.")
    add_quality(overview, model, request, choice, accuracy, overlaps)

    # All of the centres would be millions of numbers; the model file has them.
    tops = set().union(*terms)
    shown = [j for j, term in enumerate(vocabulary) if term in tops]
    fields = fit_fields(model, labelling, choice, accuracy=accuracy, stability=overlaps) | {
        "n_rows": table.n_rows,
        "columns": [vocabulary[j] for j in shown],
        "centers": model.centers[:, shown],
        "feature_weights": model.feature_weights[shown],
        "n_terms": len(vocabulary),
        "top_terms": terms,
    }
    save = partial(model.save, vocabulary=vocabulary, idf=idf, text_column=column if arguments.text else None)
    return Findings(table, labelling, overview, fields, partial(drawings, model, X, vocabulary, choice), save)


def label_documents(
    clusters: DocumentClusters, saved_column: str | None, arguments: Namespace
) -> tuple[Table, str, Labelling]:
    """The file, its column of documents, and their clusters under a saved model."""
    _refuse_for_text(arguments, "columns")
    table, column, texts = _read(arguments, saved_column if arguments.text is None else arguments.text)
    X = clusters.vectorize(texts)
    return table, column, label_rows(clusters.model, X, _without_terms(table, X))


def _refuse_for_text(arguments: Namespace, *names: str) -> None:
    for name in names:
        if getattr(arguments, name) is not None:
            raise ValueError(f"--{name} applies to numeric columns, not to the documents of --text")


def _read(arguments: Namespace, column: str | None) -> tuple[Table, str, list[str]]:
    table, texts = read_documents(arguments.file, column, **reading_options(arguments))
    return table, table.find(column or "text"), texts


def _without_terms(table: Table, X: Any) -> np.ndarray:
    """The indices of those documents, which the table's notes then count."""
    indices = np.flatnonzero(np.diff(X.indptr) == 0)
    if len(indices):
        table.notes.append(f"{counted(len(indices), 'document')} without a usable term got cluster -1")
    return indices


def _excerpt(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _EXCERPT_CHARACTERS else line[:_EXCERPT_CHARACTERS] + "..."
