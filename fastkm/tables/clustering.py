"""`cluster_table`: from a table and the user's options to a fit."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from fastkm.backends.columns import column_statistics
from fastkm.core.hints import CountOrAuto, Missing, Scale, Seed, TableOptions
from fastkm.core.validation import check_choice, check_count
from fastkm.core.weighting import DISPERSIONS, column_scaling
from fastkm.kernels.threads.limits import limit_threads
from fastkm.models.model import Model
from fastkm.options import Options
from fastkm.problem import Problem
from fastkm.tables.readers.arrays import ArrayTable
from fastkm.tables.readers.options import ReadOptions
from fastkm.tables.readers.reading import read_table

from .choosing import Roles, select_columns
from .encoding import Rows, encode_for_fit, known_classes, read_row_weights
from .errors import quoted
from .labelling import number_by_size
from .result import Fit, TableClusters

# More columns than this are a spectrum, an image or an embedding, whose columns share a unit.
_MOST_SCALED_COLUMNS = 100
# The variance of a column that is spread evenly from 0 to 1.
_MINMAX_VARIANCE = 1 / 12


def cluster_table(
    table: Any,
    n_clusters: CountOrAuto = 8,
    *,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    scale: Scale | Literal["auto", "none"] | None = "auto",
    missing: Missing = "ignore",
    categorical: Sequence[str] | str | None = None,
    log: Sequence[str] | None = None,
    vectors: str | None = None,
    coordinates: tuple[str, str] | None = None,
    row_weight: str | None = None,
    truth: str | None = None,
    text: str | None = None,
    stop_words: Sequence[str] | None = (),
    max_k: int | None = None,
    random_state: Seed = 0,
    **options: Unpack[TableOptions],
) -> TableClusters:
    """Cluster the rows of a table as it comes, with its gaps, categories and mixed units.

    Clusters are numbered by size, the largest first. The `fastkm cluster` command gives the same result.

    Parameters
    ----------
    table : pandas, Polars or Arrow table, or a file's path
        It is never modified.
    n_clusters : int or "auto"
    columns, ignore : list of str, optional
        The features, and columns that are none. By default, every column of numbers that is no ID or date.
    scale : {"auto", "standard", "minmax", "robust", "none"} or None
        "auto" standardises, except an array without names, vectors, coordinates, over 100 columns, and a fit with
        cosine or with feature weights by dispersion.
    missing : {"ignore", "error"}
        With "ignore", a row's distance sums over the cells that it has.
    categorical : list of str or "auto", optional
        Columns of categories that count as features, each about as much as one standardised column.
    log : list of str, optional
        Columns to cluster on a logarithmic scale, which allows zeros and negative values.
    vectors : str, optional
        A column of lists that is the features. By default, a table's only such column.
    coordinates : (str, str), optional
        The columns of latitude and longitude in degrees. Distances are then kilometres on the sphere.
    row_weight : str, optional
        The column of each row's weight.
    truth : str, optional
        A column of known classes, for `accuracy`.
    text : str, optional
        With `vectors`, a column of documents whose terms describe the clusters.
    stop_words : list of str or None
        As for `fastkm.text.cluster_documents`.
    max_k : int, optional
        The largest k that `n_clusters="auto"` tries.
    random_state : int, RandomState, Generator or None
    **options
        Those of `fastkm.kmeans`, and for a file `encoding`, `separator`, `decimal`, `header`, `skip_rows` and `sheet`.

    Returns
    -------
    TableClusters

    Examples
    --------
    >>> import polars as pl
    >>> table = pl.DataFrame({"age": [21, 25, 23, 64, 70], "income": [2100, None, 2300, 5200, 5600]})
    >>> cluster_table(table, 2).labels
    array([0, 0, 0, 1, 1], dtype=int32)
    """
    if isinstance(n_clusters, str):
        check_choice("n_clusters", n_clusters, ["auto"], " or an integer of at least 1")
    else:
        check_count("n_clusters", n_clusters, ' or "auto"')
        if max_k is not None:
            raise ValueError('max_k=... only applies with n_clusters="auto"')
    if text and not vectors:
        raise ValueError("text=... describes the clusters of vectors=...; for text alone, see cluster_documents")
    roles = Roles(columns, ignore, categorical, log, vectors, coordinates, row_weight, truth, text)
    rows, settings = prepare(table, roles, scale=scale, missing=missing, random_state=random_state, **options)
    classes = None if truth is None else known_classes(rows.table, rows.table.find(truth))
    with limit_threads(settings.n_threads):
        problem = problem_for(rows, settings, n_clusters)
        model, choice = fit_model(problem, n_clusters, max_k, rows.table.label)
        fit = Fit(rows, number_by_size(model, rows.X, rows.unusable), settings, choice, classes)
    if text:
        from fastkm.text.documents import top_terms_of

        documents = rows.table.strings(rows.table.find(text)).to_list()
        fit.top_terms = top_terms_of(documents, fit.labelling.labels, model.n_clusters, stop_words)
    return TableClusters(model, rows.preparation, fit=fit)


class Prepared(NamedTuple):
    rows: Rows
    options: Options


def prepare(table: Any, roles: Roles, *, scale: Any = "auto", missing: str = "ignore", **options: Any) -> Prepared:
    """A table's features, and the options of `kmeans` that suit them. Options are checked before a file is read."""
    reading = {name: options.pop(name) for name in ReadOptions.__dataclass_fields__ if name in options}
    check_choice("missing", missing, ("ignore", "error"))
    if hasattr(options.get("init"), "cluster_centers_"):
        raise ValueError("Expected init to be a method or centres, since a table's clusters are numbered by size.")
    if "sample_weight" in options:
        raise ValueError("Expected row_weight=..., the name of a column, in place of sample_weight.")
    if roles.coordinates and options.setdefault("metric", "geographic") != "geographic":
        raise ValueError(f'coordinates=... cannot be combined with metric="{options["metric"]}"')
    settings = Options.parse(options | {"scale": None if scale in ("auto", "none") else scale})
    if settings.metric != "euclidean" and roles.categorical:
        raise ValueError(f'categorical=... cannot be combined with metric="{settings.metric}"')
    weights = settings.feature_weights
    if isinstance(weights, str) and roles.categorical:
        raise ValueError(f'categorical=... cannot be combined with feature_weights="{weights}"')

    table = read_table(table, **reading)
    selection = select_columns(table, roles)
    rows = encode_for_fit(table, selection, missing, settings.metric)
    if roles.row_weight:
        rows.sample_weight = read_row_weights(table, table.find(roles.row_weight))
    if len(rows.unusable) == table.n_rows:
        raise ValueError(f"{table.label} has no row with a usable cell")

    keeps_units = (
        isinstance(table, ArrayTable)
        or selection.vectors is not None
        or len(selection.numeric) > _MOST_SCALED_COLUMNS
        or settings.metric != "euclidean"
        or (isinstance(weights, str) and weights in DISPERSIONS)
    )
    settings = dataclasses.replace(
        settings,
        scale="standard" if scale == "auto" and not keeps_units else settings.scale,
        missing="ignore" if rows.has_nan else "error",
        feature_weights=_weights_by_column(rows, weights) if isinstance(weights, Mapping) else weights,
    )
    return Prepared(rows, settings)


def problem_for(rows: Rows, options: Options, n_clusters: Any = None) -> Problem:
    """Use it inside `limit_threads`."""
    source, preparation = rows.source, rows.preparation
    if options.learns_weights and isinstance(n_clusters, int | np.integer):
        check_k(int(n_clusters), source.shape[0], rows.table.label)
        return Problem(source, None, options, n_clusters)
    if not preparation.categories:
        return Problem(source, None, options, n_clusters)
    given = options.feature_weights
    if given is not None and len(given) != len(preparation.columns):
        raise ValueError(f"Expected feature_weights to have one weight for each of {preparation.columns}.")
    sizes = [1] * len(preparation.numeric) + list(map(len, preparation.categories.values()))
    weights = np.repeat(np.ones(len(sizes)) if given is None else np.asarray(given, float), sizes)

    # A column's indicators are not scaled one by one, which would blow up its rare categories. They share one
    # weight, under which their variances add up to that of a scaled numeric column.
    moments, first = column_statistics(source, options.missing, options.scale), len(preparation.numeric)
    divisors = column_scaling(moments, options.scale)[1] / (moments.unit if options.scale else 1)
    for size in sizes[first:]:
        part, first = slice(first, first + size), first + size
        variance = moments.variance[part].sum() / moments.unit**2 or 1.0
        weights[part] *= divisors[part] ** 2 / variance * (_MINMAX_VARIANCE if options.scale == "minmax" else 1)
    return Problem(source, None, dataclasses.replace(options, feature_weights=weights), n_clusters)


def fit_model(problem: Problem, n_clusters: Any, max_k: int | None, label: str) -> tuple[Model, Any]:
    """The model, and the `Choice` of k if that was "auto"."""
    if n_clusters == "auto":
        choice = choose_up_to(problem, max_k)
        return choice.model(), choice
    check_k(n_clusters, problem.source.shape[0] if problem.options.trim else problem.points.n_positive, label)
    return problem.fit(n_clusters), None


def choose_up_to(problem: Problem, max_k: int | None) -> Any:
    from fastkm.selection import choose  # Most fits know k, and need not import this.

    if max_k is not None:
        check_count("max_k", max_k)
    return choose(problem, None if max_k is None else range(1, min(max_k, problem.points.n_positive) + 1))


def check_k(k: int, n_rows: int, label: str) -> None:
    if k > n_rows:
        raise ValueError(f"n_clusters={k} asks for more clusters than the {n_rows} row(s) of {label} that can be used")


def _weights_by_column(rows: Rows, weights: Mapping[Any, float]) -> list[float]:
    if rows.preparation.vectors is not None:
        raise ValueError("feature_weights=... by name cannot be combined with vectors=...")
    found = {rows.table.find(name): weight for name, weight in weights.items()}
    for name in found.keys() & rows.left_out.keys():
        raise ValueError(f"feature_weights names {quoted(name)}, which is not a feature: {rows.left_out[name]}")
    return [found.get(name, 1.0) for name in rows.preparation.columns]
