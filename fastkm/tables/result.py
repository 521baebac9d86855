"""The result of `cluster_table`. Loading one imports no reader; each method imports what it needs."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastkm.core.files import atomic_write
from fastkm.core.frames import is_frame
from fastkm.core.hints import MaybeNone
from fastkm.models.file import Destination
from fastkm.models.model import Model
from fastkm.models.pickling import VersionedPickle
from fastkm.models.schema import checked_table, faults_reported_as
from fastkm.options import Options
from fastkm.reports.findings import labelled_accuracy

from .drift import Baseline, Drift, find_drift
from .labelling import Labelling, label_rows
from .preparation import Preparation

if TYPE_CHECKING:
    from fastkm.selection import Choice

    from .encoding import Rows
    from .profile import Line
    from .request import Request

_PROFILE_HEADER = "column", "figure", "is_feature", "overall"


@dataclasses.dataclass
class Fit:
    """What belongs to the fitted rows, and so is not saved."""

    rows: "Rows"
    labelling: Labelling
    options: Options
    request: "Request"
    choice: "Choice | None" = None
    classes: np.ndarray | None = None
    top_terms: list[list[str]] | None = None
    stability: np.ndarray | None = None
    #: After a refit: how the rows moved, and how they differ from those of the earlier fit.
    migration: np.ndarray | None = None
    drift: Sequence[Drift] = ()


class TableClusters(VersionedPickle):
    """The clusters of a table, with all that is needed to label new rows alike.

    It also answers to the attributes of its `model`, such as `inertia` and `cluster_sizes`.

    Attributes
    ----------
    labels : int32 array of shape (n_rows,)
        Each row's cluster, or -1 if it has no usable cell or was trimmed. None after loading a file.
    distances : array of shape (n_rows,)
        To the row's centre, after scaling and weights. NaN for label -1, and None after loading a file.
    features : list of str
        The columns that were clustered on.
    left_out : dict
        Every other column, with the reason.
    notes : list of str
        What was skipped, assumed or done to the cells.
    names : list of str
        A name for each cluster. Set it to a list, or to a mapping from some clusters' numbers.
    descriptions : list of str
        What sets each cluster apart from all rows, and from its nearest neighbour.
    stability : array of shape (n_clusters,) or None
        With `stability=True`, that of `fastkm.stability`.
    migration : int array of shape (n_pairs, 3) or None
        After a refit, the lines (cluster under the earlier model, cluster now, rows).
    centers : array of shape (n_clusters, n_features)
        In the table's units, with a share for each category. `feature_names` has the names.
    model : Model
        Works on the prepared features.
    """

    __module__ = "fastkm.tables"  # Pickles name the class by its public path.

    def __init__(
        self, model: Model, preparation: Preparation, names: list[str] | None = None, fit: Fit | None = None
    ) -> None:
        self.model, self.preparation, self.fit, self._names = model, preparation, fit, names
        self._baseline: Baseline | None = None
        self.distances: np.ndarray | None = None
        self.left_out: dict[str, str] = {}
        self.notes: list[str] = []
        if fit is not None:
            from fastkm.tables.reporting.summary import fit_notes

            self.distances, self.left_out, self.notes = (
                fit.labelling.distances,
                fit.rows.left_out,
                fit_notes(model, fit),
            )

    @classmethod
    def from_fields(cls, model: Model, fields: dict[str, Any]) -> "TableClusters":
        """`fields` are the checked `table` of a model file."""
        clusters = cls(model, Preparation(**fields["preparation"]), fields["names"])
        clusters._baseline = fields["baseline"] and Baseline(**fields["baseline"])
        return clusters

    def __repr__(self) -> str:
        return f"TableClusters(n_clusters={self.model.n_clusters}, n_columns={len(self.features)})"

    def _repr_html_(self) -> str | None:
        """A notebook shows the clusters and their profile, as long as the fitted rows are at hand."""
        if self.fit is None or self.labels is None:
            return None
        from fastkm.reports.html import render_grids
        from fastkm.tables.reporting.summary import notebook_grids

        return render_grids(notebook_grids(self))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or name == "model":
                raise AttributeError(name)
            return self.model if name == "model_" else getattr(self.model, name)

        def __setattr__(self, name: str, value: Any) -> None:
            setattr(self.model, name, value) if name == "cluster_centers_" else object.__setattr__(self, name, value)

    @property
    def labels(self) -> np.ndarray:
        return self.model.labels

    @property
    def features(self) -> list[str]:
        return self.preparation.columns

    @property
    def centers(self) -> np.ndarray:
        return self.preparation.in_original_units(self.model.centers)

    @centers.setter
    def centers(self, centers: Any) -> None:
        if self.preparation.log or self.preparation.means:
            centers, means = np.array(centers, np.float64), self.preparation.means or []
            self.preparation.take_logarithms(centers)
            centers[:, : len(means)] -= means
        self.model.centers = centers

    @property
    def names(self) -> list[str]:
        if self._names is None or len(self._names) != self.model.n_clusters:
            self._names = [f"cluster {c}" for c in range(self.model.n_clusters)]
        return self._names

    @names.setter
    def names(self, names: Sequence[str] | Mapping[int, str]) -> None:
        self._names = checked_names(names, self.names)

    @property
    def given_names(self) -> list[str] | None:
        """`names`, unless all are the default ones."""
        return self.names if any(name != f"cluster {c}" for c, name in enumerate(self.names)) else None

    @property
    def descriptions(self) -> list[str]:
        from fastkm.tables.reporting.descriptions import describe
        from fastkm.tables.reporting.summary import summary_of

        return list(map(str, describe(self, summary_of(self).contrasts)))

    @property
    def stability(self) -> np.ndarray | MaybeNone:
        return self.fit.stability if self.fit else None

    @property
    def migration(self) -> np.ndarray | MaybeNone:
        return self.fit.migration if self.fit else None

    @property
    def accuracy(self) -> float | None:
        """With `truth`, the share of the clustered rows that match their class, under the best matching."""
        fit = self.fit
        return None if fit is None or fit.classes is None else labelled_accuracy(fit.classes, fit.labelling.labels)

    @property
    def top_terms(self) -> list[list[str]] | MaybeNone:
        """With `text`, the terms that set each cluster apart."""
        return self.fit.top_terms if self.fit else None

    def predict(self, table: Any, **reading: Any) -> np.ndarray:
        """Each row's cluster, or -1 if it has no usable cell.

        Parameters
        ----------
        table : as for `cluster_table`
            Columns are found by name, in any order. It may have gaps and unseen categories. An array is taken as
            the features in their order.
        **reading
            For a file: `encoding`, `separator`, `decimal`, `header`, `skip_rows` and `sheet`.
        """
        if not _is_table(table):
            return self._apply(Model.predict, table)
        return self.label(table, **reading)[1].labels

    def transform(self, table: Any) -> np.ndarray:
        """Each row's distance to each centre."""
        return self._apply(Model.transform, table)

    def nearest(self, table: Any, m: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The labels of each row's m nearest centres, and the distances to them."""
        return self._apply(Model.nearest, table, m)

    def membership(self, table: Any) -> np.ndarray:
        """As `Model.membership`."""
        return self._apply(Model.membership, table)

    def score(self, table: Any, sample_weight: Any = None) -> float:
        """Minus the RSS of the table."""
        return self._apply(Model.score, table, sample_weight)

    def label(self, table: Any, columns: Sequence[str] | None = None, **reading: Any) -> tuple["Rows", Labelling]:
        """A table's prepared rows, with their labels and distances. `columns` stand for the model's."""
        rows = self.encode(table, columns, **reading)
        return rows, self.label_encoded(rows)

    def label_encoded(self, rows: "Rows") -> Labelling:
        """The labels and distances of what `encode` returned."""
        return label_rows(self._model_for(rows), rows.X, rows.unusable)

    def drift(self, table: Any, **reading: Any) -> list[Drift]:
        """How a table's rows differ from the fitted ones. It is empty if they differ no more than chance allows.

        Parameters
        ----------
        table, **reading : as for `predict`

        Returns
        -------
        list of Drift
            Each has a `message`, a `kind` ("column", "distances" or "shares"), and the `columns` and `clusters`
            that it concerns.
        """
        return self.drift_of(*self.label(table, **reading))

    def drift_of(self, rows: "Rows", labelling: Labelling) -> list[Drift]:
        """`drift` for what `label` returned."""
        return find_drift(self._model_for(rows), self._measured_baseline(), rows, labelling.sizes)

    def profile(self, table: Any = None) -> Any:
        """Each cluster beside the overall figure, in the table's units.

        Parameters
        ----------
        table : optional
            Other rows to describe than the fitted ones. A loaded model has none of its own.

        Returns
        -------
        DataFrame
            Of pandas if the table was, and otherwise of Polars. It has the columns `column`, `figure`, `is_feature`
            and `overall`, and one for each cluster. Its rows are the sizes, each numeric column's mean and each
            category's share, also for columns that were no features.
        """
        from .libraries import pl

        rows, labelling = (self.fitted().rows, self.fitted().labelling) if table is None else self.label(table)
        *header, values = zip(*self.profile_lines(rows, labelling), strict=True)
        header[-1] = np.array(header[-1], float)
        frame = pl.DataFrame(dict(zip([*_PROFILE_HEADER, *self.names], [*header, *np.array(values).T], strict=True)))
        return frame.to_pandas() if rows.table.is_pandas else frame

    def profile_lines(self, rows: "Rows", labelling: Labelling) -> list["Line"]:
        """The lines of `profile`."""
        from .profile import Profiler

        profiler = Profiler(rows, labelling.labels, self.model.n_clusters)
        is_geographic = self.model.space.metric == "geographic"
        features = profiler.center_lines(self.centers) if is_geographic else profiler.feature_lines()
        return [*profiler.size_lines(), *features, *profiler.other_lines()]

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page with the findings, a card for each cluster, and plots."""
        from fastkm.reports.html import render_page
        from fastkm.tables.reporting.summary import table_drawings, table_overview

        from .writing import check_destination

        check_destination(os.fspath(path), self.fitted().rows.table.label)
        page = render_page(table_overview(self, for_report=True), table_drawings(self))
        with atomic_write(path) as file:
            file.write(page.encode())

    def save(self, path: Destination) -> None:
        """Write a file that `fastkm.load` and `fastkm predict` read. It has the preparation and names, and no row."""
        self.model.save(path, table=self._fields())

    def fitted(self) -> Fit:
        """The fitted rows and what was found about them."""
        if self.fit is None or self.labels is None:
            raise ValueError("A saved model keeps no rows, nor does one whose centres were changed; pass a table.")
        return self.fit

    def encode(self, table: Any, columns: Sequence[str] | None = None, **reading: Any) -> "Rows":
        """A table's rows as the model's features."""
        from fastkm.tables.readers.reading import read_table

        from .encoding import encode_for_model

        model = self.model
        return encode_for_model(
            read_table(table, **reading), self.preparation, model.space.metric, model.n_features, columns
        )

    def _model_for(self, rows: "Rows") -> Model:
        return self.model.ignoring_missing() if rows.has_nan else self.model

    def _apply(self, method: Callable[..., Any], table: Any, *arguments: Any) -> Any:
        if _is_table(table):
            rows = self.encode(table)
            return method(self._model_for(rows), rows.X, *arguments)
        if self.preparation.log or self.preparation.categories:
            raise ValueError(f"Expected a table with the columns {self.features}; got {type(table).__name__}.")
        return method(self.model, table, *arguments)

    def _fields(self) -> dict[str, Any]:
        fields, baseline = (
            {"preparation": self.preparation.fields(), "names": list(self.names)},
            self._measured_baseline(),
        )
        return fields if baseline is None else fields | {"baseline": baseline.fields()}

    def _measured_baseline(self) -> Baseline | None:
        """A fit that is neither saved nor compared need not pay for it."""
        if self._baseline is None and self.fit is not None and self.model.cluster_sizes is not None:
            self._baseline = Baseline.measure(self._model_for(self.fit.rows), self.fit.rows)
        return self._baseline

    def _stored_state(self) -> dict[str, Any]:
        kept = {name: getattr(self, name) for name in ("distances", "left_out", "notes")}
        return {"model": self.model, "table": self._fields(), "attributes": kept}

    def _restore(self, state: dict[str, Any]) -> None:
        model = state["model"]
        with faults_reported_as("The pickled clusters are damaged"):
            fields = checked_table(state["table"], model.n_clusters, model.n_features)
        vars(self).update(vars(self.from_fields(model, fields)) | state["attributes"])


def checked_names(names: Sequence[str] | Mapping[int, str], present: list[str]) -> list[str]:
    """A name for each cluster. A mapping replaces some of the `present` ones."""
    k = len(present)
    if isinstance(names, Mapping) and set(names) <= set(range(k)):
        names = [names.get(c, name) for c, name in enumerate(present)]
    are_texts = not isinstance(names, str | Mapping) and all(isinstance(name, str) for name in names)
    if not (are_texts and len(names) == len(set(names) - set(_PROFILE_HEADER)) == k):
        raise ValueError(f"Expected {k} different strings as names, none of {_PROFILE_HEADER}; got {names!r}.")
    return list(map(str, names))


def _is_table(data: Any) -> bool:
    """Whether it has columns to find by name. Anything else is for the model itself."""
    return isinstance(data, str | os.PathLike) or is_frame(data)
