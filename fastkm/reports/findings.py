"""What the summaries of tables and of documents have in common."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastkm.models.model import Model

from .overview import Card, Grid, Overview, Share, counted, number, some_of

if TYPE_CHECKING:
    from fastkm.selection import Choice
    from fastkm.tables.labelling import Labelling
    from fastkm.tables.request import Request
    from fastkm.tables.table import Table

_STABLE, _ARBITRARY = 0.85, 0.75
_RSS_CURVE, _CONVERGENCE = TECHNICAL_CAPTIONS = "The RSS of each k that was tried", "How the winning run converged"
_NOT_ON_CARDS = "cluster", "rows", "documents", "share", "RSS"


def headline(table: "Table", k: int, unit: str = "row") -> str:
    return f"{Path(table.label).name}: {counted(table.n_rows, unit)} in {counted(k, 'cluster')}"


def size_grid(labelling: "Labelling", names: list[str] | None = None, unit: str = "rows", **columns: Any) -> Grid:
    """Each cluster's size, share of the clustered rows and RSS, and those further columns that are not None."""
    sizes, total = labelling.sizes.tolist(), max(labelling.sizes.sum(), 1)
    columns = {
        "cluster": [f"{c}: {name}" for c, name in enumerate(names)] if names else range(len(sizes)),
        unit: sizes,
        "share": [Share(size / total) for size in sizes],
        "RSS": labelling.cluster_inertia.tolist(),
    } | {heading: cells for heading, cells in columns.items() if cells is not None}
    return Grid("Clusters", list(columns), list(zip(*columns.values(), strict=True)))


def cards_of(sizes: Grid, *others: Grid) -> list[Card]:
    """A card for each row of a `size_grid`, with that row of the other grids."""
    cards = []
    for figures, *rows in zip(sizes.cells, sizes.rows, *(grid.rows for grid in others), strict=True):
        name, size, share = figures[:3]
        facts = [
            (heading, cell)
            for grid, row in zip([*others, sizes], [*rows[1:], rows[0]], strict=True)
            for heading, cell in zip(grid.header, row, strict=True)
            if cell and heading not in _NOT_ON_CARDS
        ]
        title = name if isinstance(name, str) else f"Cluster {name}"
        cards.append(Card(title, f"{counted(size, sizes.header[1][:-1])}, {number(share)}", share, facts))
    return cards


def stability_cells(stability: np.ndarray | None) -> list[float] | None:
    return None if stability is None else stability.round(2).tolist()


def convergence_notes(model: Model) -> list[str]:
    is_cut_short = model.stop_reason == "max_iter"
    return ["the centres were still moving at the last iteration; raise max_iter=..."] * is_cut_short


def labelled_accuracy(classes: np.ndarray, labels: np.ndarray) -> float:
    """Among the rows that are in a cluster."""
    from fastkm.metrics import accuracy

    return accuracy(classes[labels >= 0], labels[labels >= 0])


def add_quality(
    overview: Overview,
    model: Model,
    request: "Request",
    choice: "Choice | None",
    accuracy: float | None,
    stability: np.ndarray | None,
) -> None:
    """Whatever bears on trusting the clusters is also among the report's findings."""
    overview.facts.append(("RSS", number(model.inertia, 7)))
    first = len(overview.facts)
    if request.limit:
        is_weighted = not np.array_equal(model.cluster_weights, model.cluster_sizes)
        overview.facts.append(("Sizes", _limits(request) + ", in total weight" * is_weighted))
    if choice is not None:
        raised = f" Fitted k = {model.n_clusters}, since at least {request.min_k} were asked for."
        overview.facts.append(("Choice of k", choice.verdict + raised * (model.n_clusters != choice.best)))
    if stability is not None:
        overview.facts.append(("Stability", _stability_verdict(stability)))
    if accuracy is not None:
        n = int(model.cluster_sizes.sum())
        overview.facts.append(("Accuracy", f"{accuracy:.1%}: {round(accuracy * n):,} of {n:,} match the class"))
    overview.findings += [f"{name}: {text}" for name, text in overview.facts[first:]]


def _limits(request: "Request") -> str:
    limits = {"at least": request.size_min, "at most": request.size_max}
    given = [
        f"{words} {some_of(number(size, 10) for size in np.ravel(sizes).tolist())}"
        for words, sizes in limits.items()
        if sizes is not None
    ]
    return f"held to {'; '.join(given)}" if given else "held equal"


def _stability_verdict(stability: np.ndarray) -> str:
    if stability.min() > _STABLE:
        return "Every cluster is found again in resampled rows."
    groups = {
        "Other rows would have given other clusters in place of": stability < _ARBITRARY,
        "Resampled rows only partly confirm": (stability >= _ARBITRARY) & (stability <= _STABLE),
        "Resampled rows confirm": stability > _STABLE,
    }
    named = ((words, np.flatnonzero(found)) for words, found in groups.items() if found.any())
    return " ".join(f"{words} cluster{'s' * (len(some) > 1)} {some_of(map(str, some))}." for words, some in named)


def drawings(model: Model, X: Any, names: list[str], choice: "Choice | None") -> dict[str, Callable[[Any], Any]]:
    """The report's plots, by their captions."""
    from fastkm import plot

    def drawing(function: Callable) -> Callable[[Any], Any]:
        return partial(function, model, X, labels=None if model.prices is None else model.labels, feature_names=names)

    found = {"The rows, coloured by cluster, and the centres": drawing(plot.clusters)}
    if model.space.metric != "geographic" and model.n_clusters > 1:
        found["Each centre, coloured by how far it is from the overall mean"] = drawing(plot.profiles)
    if choice is not None:
        found[_RSS_CURVE] = choice.plot
    if model.n_iter > 1:
        found[_CONVERGENCE] = partial(plot.convergence, model)
    return found
