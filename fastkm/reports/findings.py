"""What the summaries of tables and of documents have in common."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastkm.models.model import Model

from .overview import Overview, Share, counted, number

if TYPE_CHECKING:
    from fastkm.selection import Choice
    from fastkm.tables.labelling import Labelling
    from fastkm.tables.table import Table


def headline(table: "Table", k: int, unit: str = "row") -> str:
    return f"{Path(table.label).name}: {counted(table.n_rows, unit)} in {counted(k, 'cluster')}"


def size_cells(labelling: "Labelling") -> list[list[Any]]:
    """For each cluster: its number, size, share of the clustered rows and RSS."""
    figures, total = (
        zip(labelling.sizes.tolist(), labelling.cluster_inertia.tolist(), strict=True),
        labelling.sizes.sum(),
    )
    return [[c, size, Share(size / max(total, 1)), rss] for c, (size, rss) in enumerate(figures)]


def convergence_notes(model: Model) -> list[str]:
    is_cut_short = model.stop_reason == "max_iter"
    return ["the centres were still moving at the last iteration; raise max_iter=..."] * is_cut_short


def labelled_accuracy(classes: np.ndarray, labels: np.ndarray) -> float:
    """Among the rows that are in a cluster."""
    from fastkm.metrics import accuracy

    return accuracy(classes[labels >= 0], labels[labels >= 0])


def add_quality(overview: Overview, model: Model, choice: "Choice | None", accuracy: float | None) -> None:
    overview.facts.append(("RSS", number(model.inertia, 7)))
    if choice is not None:
        overview.facts.append(("Choice of k", choice.verdict))
    if accuracy is not None:
        n = int(model.cluster_sizes.sum())
        overview.facts.append(("Accuracy", f"{accuracy:.1%}: {round(accuracy * n):,} of {n:,} match the class"))


def drawings(model: Model, X: Any, names: list[str], choice: "Choice | None") -> dict[str, Callable[[Any], Any]]:
    """The report's plots, by their captions."""
    from fastkm import plot

    def drawing(function: Callable) -> Callable[[Any], Any]:
        return partial(function, model, X, feature_names=names)

    found = {
        "The rows, coloured by cluster, and the centres": drawing(plot.clusters),
        "Each centre, coloured by how far it is from the overall mean": drawing(plot.profiles),
    }
    if choice is not None:
        found["The RSS of each k that was tried"] = choice.plot
    if model.n_iter > 1:
        found["How the winning run converged"] = partial(plot.convergence, model)
    return found
