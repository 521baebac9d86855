"""What `cluster` found, in the forms that its outputs need."""

import dataclasses
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from fastkm.metrics import accuracy
from fastkm.models.model import Model
from fastkm.problem import Problem
from fastkm.reports.overview import Overview, Share, counted, number, some_of
from fastkm.selection import Choice, choose
from fastkm.tables import Table

from .inputs import Rows, check_k, k_values
from .labelling import Labelling, numbered_by_size


@dataclasses.dataclass
class Findings:
    """Made from what is particular to numbers or to documents, it adds what holds for both."""

    rows: Rows
    feature_names: list[str]
    model: Model
    choice: Choice | None
    labelling: Labelling
    overview: Overview
    #: For --json.
    fields: dict[str, Any]
    #: For the model file.
    attached: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        model, facts, truth = self.model, self.overview.facts, self.rows.features.truth
        facts.append(("RSS", number(model.inertia, 7)))
        self.fields = size_fields(self.labelling) | self.fields
        self.fields |= {"metric": model.space.metric, "n_iter": model.n_iter, "stop_reason": model.stop_reason}
        if model.stop_reason == "max_iter":
            self.overview.notes.append("the centres were still moving at the last iteration; raise --max-iter")
        if self.choice is not None:
            facts.append(("Choice of k", verdict(self.choice)))
            self.fields["candidates"] = self.choice.candidates
        if truth is not None:
            share = self.fields["accuracy"] = accuracy(truth, self.labelling.labels)
            facts.append(("Accuracy", f"{share:.1%}: {round(share * len(truth)):,} of {len(truth):,} match the class"))

    def drawings(self) -> dict[str, Callable[[Any], Any]]:
        """The report's plots, by their captions."""
        from fastkm import plot

        def drawing(function: Callable) -> Callable[[Any], Any]:
            return partial(function, self.model, self.rows.features.matrix, feature_names=self.feature_names)

        drawings = {
            "The rows, coloured by cluster, and the centres": drawing(plot.clusters),
            "Each centre, coloured by how far it is from the overall mean": drawing(plot.profiles),
        }
        if self.choice is not None:
            drawings["The RSS of each k that was tried"] = self.choice.plot
        if self.model.n_iter > 1:
            drawings["How the winning run converged"] = partial(plot.convergence, self.model)
        return drawings


def fit_rows(rows: Rows, problem: Problem, arguments: Namespace) -> tuple[Model, Labelling, Choice | None]:
    """The clusters, numbered by size."""
    choice = choose(problem, k_values(arguments.max_k, rows.table)) if arguments.k == "auto" else None
    if choice is None:
        check_k(arguments.k, rows.table)
    model = problem.fit(arguments.k) if choice is None else choice.model()
    return *numbered_by_size(model, rows.features.matrix), choice


def headline(table: Table, k: int, unit: str = "row") -> str:
    return f"{Path(table.label).name}: {counted(table.n_rows, unit)} in {counted(k, 'cluster')}"


def size_cells(labelling: Labelling) -> list[list[Any]]:
    """For each cluster: its number, size, share and RSS."""
    figures = zip(labelling.sizes.tolist(), labelling.cluster_inertia.tolist(), strict=True)
    return [[c, size, Share(size / len(labelling.labels)), rss] for c, (size, rss) in enumerate(figures)]


def size_fields(labelling: Labelling) -> dict[str, Any]:
    sizes, rss = labelling.sizes, labelling.cluster_inertia
    return {"k": len(sizes), "inertia": rss.sum(), "sizes": sizes, "cluster_inertia": rss}


def verdict(choice: Choice) -> str:
    tried = f"from 1 to {choice.table.k[-1]}"
    if choice.best == 1:
        return f"1: no k {tried} fits better than it would on data without clusters"
    others = f"; other candidates: {some_of(map(str, choice.candidates[1:]))}" if choice.candidates[1:] else ""
    return f"{choice.best} is the best {tried}{others}"
