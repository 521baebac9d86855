"""Clustering a column of text, or a file with one document a line."""

from argparse import Namespace
from typing import Any

import numpy as np

from fastkm.options import Options
from fastkm.problem import Problem
from fastkm.reports.overview import Grid, Overview, counted
from fastkm.tables import Features, Table, known_classes, read_documents
from fastkm.text.documents import DocumentClusters, vectorize_documents

from .findings import Findings, fit_rows, headline, size_cells
from .inputs import Rows, reading_options

_TERMS = 10
_EXCERPT_CHARACTERS = 300


def cluster_text(arguments: Namespace, options: dict[str, Any]) -> Findings:
    _refuse_for_text(arguments, "columns", "ignore", "weights", "scale")
    if arguments.metric == "euclidean":
        raise ValueError("--metric euclidean does not apply to documents, which are compared by cosine")
    table, column, texts = _read(arguments, arguments.text)
    truth = None if arguments.truth is None else known_classes(table, table.find(arguments.truth))
    X, vocabulary, idf = vectorize_documents(texts)
    rows, is_empty = _rows(table, column, X, truth), np.diff(X.indptr) == 0
    model, labelling, choice = fit_rows(
        rows, Problem(X, None, Options.parse(options | {"metric": "cosine"})), arguments
    )
    model.labels = labelling.labels
    clusters = DocumentClusters(model, vocabulary, idf, np.where(is_empty, np.nan, 1 - labelling.distances))
    terms, typical = clusters.top_terms(_TERMS), clusters.typical_documents(1)

    sizes = [[*line, ", ".join(top)] for line, top in zip(size_cells(labelling), terms, strict=True)]
    excerpts = [[c, table.row_number(at), _excerpt(texts[at])] for c, few in enumerate(typical) for at in few.tolist()]
    grids = [
        Grid("Clusters", ["cluster", "documents", "share", "RSS", "top terms"], sizes),
        Grid("The most typical document of each", ["cluster", "row", "text"], excerpts),
    ]
    facts = [("Text", f"{column}, with {counted(len(vocabulary), 'term')}"), ("Distance", "cosine, on TF-IDF")]
    overview = Overview(headline(table, model.n_clusters, "document"), facts, grids, table.notes)

    # All of the centres would be millions of numbers; the model file has them.
    tops = set().union(*terms)
    shown = [j for j, term in enumerate(vocabulary) if term in tops]
    fields = {
        "n_rows": table.n_rows,
        "columns": [vocabulary[j] for j in shown],
        "centers": model.centers[:, shown],
        "feature_weights": model.feature_weights[shown],
        "n_terms": len(vocabulary),
        "top_terms": terms,
    }
    attached = {"vocabulary": vocabulary, "idf": idf, "text_column": column if arguments.text else None}
    return Findings(rows, vocabulary, model, choice, labelling, overview, fields, attached)


def document_rows(clusters: DocumentClusters, saved_column: str | None, arguments: Namespace) -> Rows:
    """A file's documents in the terms of a saved model."""
    _refuse_for_text(arguments, "columns")
    table, column, texts = _read(arguments, saved_column if arguments.text is None else arguments.text)
    return _rows(table, column, clusters.vectorize(texts))


def _refuse_for_text(arguments: Namespace, *names: str) -> None:
    for name in names:
        if getattr(arguments, name) is not None:
            raise ValueError(f"--{name} applies to numeric columns, not to documents")


def _read(arguments: Namespace, column: str | None) -> tuple[Table, str, list[str]]:
    table, texts = read_documents(arguments.file, column, **reading_options(arguments))
    return table, table.find(column or "text"), texts


def _rows(table: Table, column: str, X: Any, truth: np.ndarray | None = None) -> Rows:
    if n_empty := int(np.count_nonzero(np.diff(X.indptr) == 0)):
        table.notes.append(f"{counted(n_empty, 'document')} without a usable term got cluster 0 and distance 1")
    return Rows(table, Features(X, [column], {}, truth))


def _excerpt(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _EXCERPT_CHARACTERS else line[:_EXCERPT_CHARACTERS] + "..."
