"""`cluster_table`: from a table and the user's options to a fit."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from fastkm.backends.columns import column_statistics
from fastkm.core.hints import CountOrAuto, Missing, Scale, Seed, TableOptions
from fastkm.core.validation import check_choice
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
from .labelling import label_fit, number_by_size
from .refitting import count_moves, earlier_clusters, prepare_as_before, restore_scaling
from .request import Request, check_k
from .result import Fit, TableClusters, checked_names

# More columns than this are a spectrum, an image or an embedding, whose columns share a unit.
_MOST_SCALED_COLUMNS = 100
# The variance of a column that is spread evenly from 0 to 1.
_MINMAX_VARIANCE = 1 / 12
_DEFAULT_K = 8


def cluster_table(
    table: Any,
    n_clusters: CountOrAuto | None = None,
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
    min_k: int | None = None,
    max_k: int | None = None,
    balance: bool = False,
    size_min: ArrayLike | None = None,
    size_max: ArrayLike | None = None,
    names: Sequence[str] | Mapping[int, str] | None = None,
    stability: bool = False,
    random_state: Seed = 0,
    **options: Unpack[TableOptions],
) -> TableClusters:
    """Cluster the rows of a table as it comes, with its gaps, categories and mixed units.

    Clusters are numbered by size, the largest first, unless `init` is an earlier result or there is a limit for each.
    The `fastkm cluster` command gives the same result.

    Parameters
    ----------
    table : pandas, Polars or Arrow table, or a file's path
        It is never modified.
    n_clusters : int or "auto", optional
        By default 8, or as many as an earlier result in `init` has.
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
    min_k, max_k : int, optional
        The least and the largest k that `n_clusters="auto"` may fit.
    balance : bool
        Make the sizes equal, unless `size_min` or `size_max` gives other limits.
    size_min, size_max : number or one for each cluster, optional
        Limits on the sizes, as for `BalancedKMeans`. With `row_weight`, a size is a total weight.
    names : list of str or {int: str}, optional
        The clusters' names.
    stability : bool
        Whether to measure `fastkm.stability`, for the result's attribute of that name and for the report.
    random_state : int, RandomState, Generator or None
    **options
        Those of `fastkm.kmeans`, and for a file `encoding`, `separator`, `decimal`, `header`, `skip_rows` and `sheet`.
        `init` may be an earlier result, whose numbers, names and preparation the new one keeps.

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
    earlier = earlier_clusters(options.get("init"))
    k = (earlier.model.n_clusters if earlier else _DEFAULT_K) if n_clusters is None else n_clusters
    request = Request(k, min_k, max_k, balance, size_min, size_max, options.get("trim"), stability)
    if earlier and k != earlier.model.n_clusters:
        given = 'n_clusters="auto"' if k == "auto" else f"n_clusters={k}"
        raise ValueError(f"{given} cannot be combined with init=model, which has {earlier.model.n_clusters} clusters")
    if names is not None and not isinstance(k, str):
        checked_names(names, [f"cluster {c}" for c in range(k)])
    if text and not vectors:
        raise ValueError("text=... describes the clusters of vectors=...; for text alone, see cluster_documents")
    roles = Roles(columns, ignore, categorical, log, vectors, coordinates, row_weight, truth, text)
    rows, settings = prepare(table, roles, scale=scale, missing=missing, random_state=random_state, **options)
    classes = None if truth is None else known_classes(rows.table, rows.table.find(truth))
    with limit_threads(settings.n_threads):
        model, choice = request.fit(problem_for(rows, settings, k), rows.table.label)
        if earlier:
            restore_scaling(model, earlier.model)
        label = label_fit if earlier or request.fixes_numbers else number_by_size
        fit = Fit(rows, label(model, rows.X, rows.unusable), settings, request, choice, classes)
        if earlier:
            before = earlier.label_encoded(rows)
            fit.migration = count_moves(before.labels, fit.labelling.labels, model.n_clusters)
            fit.drift = earlier.drift_of(rows, before)
        if stability:
            from fastkm.analysis.stability import stability as measure_stability

            fit.stability = measure_stability(model, rows.source, random_state=random_state)
    if text:
        from fastkm.text.documents import top_terms_of

        documents = rows.table.strings(rows.table.find(text)).to_list()
        fit.top_terms = top_terms_of(documents, fit.labelling.labels, model.n_clusters, stop_words)
    clusters = TableClusters(model, rows.preparation, list(earlier.names) if earlier else None, fit)
    if names is not None:
        clusters.names = names
    return clusters


class Prepared(NamedTuple):
    rows: Rows
    options: Options


def prepare(table: Any, roles: Roles, *, scale: Any = "auto", missing: str = "ignore", **options: Any) -> Prepared:
    """A table's features, and the options of `kmeans` that suit them. Options are checked before a file is read."""
    reading = {name: options.pop(name) for name in ReadOptions.__dataclass_fields__ if name in options}
    check_choice("missing", missing, ("ignore", "error"))
    if earlier := earlier_clusters(options.get("init")):
        metric = earlier.model.space.metric
        for other, differs in (
            ("scale=...", scale != "auto"),
            ("feature_weights=...", options.get("feature_weights") is not None),
            ("metric=...", options.get("metric", metric) != metric),
        ):
            if differs:
                raise ValueError(f"{other} cannot be combined with init=model, which keeps the earlier distance")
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
    if earlier:
        rows, settings = prepare_as_before(earlier, table, roles, settings, missing)
    else:
        rows = encode_for_fit(table, select_columns(table, roles), missing, settings.metric)
    if roles.row_weight:
        rows.sample_weight = read_row_weights(table, table.find(roles.row_weight))
    if len(rows.unusable) == table.n_rows:
        raise ValueError(f"{table.label} has no row with a usable cell")
    if earlier:
        return Prepared(rows, settings)

    keeps_units = (
        isinstance(table, ArrayTable)
        or rows.preparation.vectors is not None
        or len(rows.preparation.numeric) > _MOST_SCALED_COLUMNS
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
    # An earlier model has weighted its categories already.
    if not preparation.categories or isinstance(options.init, Model):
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


def _weights_by_column(rows: Rows, weights: Mapping[Any, float]) -> list[float]:
    if rows.preparation.vectors is not None:
        raise ValueError("feature_weights=... by name cannot be combined with vectors=...")
    found = {rows.table.find(name): weight for name, weight in weights.items()}
    for name in found.keys() & rows.left_out.keys():
        raise ValueError(f"feature_weights names {quoted(name)}, which is not a feature: {rows.left_out[name]}")
    return [found.get(name, 1.0) for name in rows.preparation.columns]
