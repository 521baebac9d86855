"""How many clusters the user asks for and of what sizes, and the fit that answers this."""

import dataclasses
from typing import Any

import numpy as np

from fastkm.core.validation import check_choice, check_count
from fastkm.models.model import Model
from fastkm.problem import Problem


@dataclasses.dataclass
class Request:
    """`cluster_table` explains each field. Those that cannot be combined are refused before a file is read."""

    n_clusters: Any
    min_k: int | None = None
    max_k: int | None = None
    balance: bool = False
    size_min: Any = None
    size_max: Any = None
    trim: float | None = None
    stability: bool = False

    def __post_init__(self) -> None:
        is_auto = isinstance(self.n_clusters, str)
        if is_auto:
            check_choice("n_clusters", self.n_clusters, ["auto"], " or an integer of at least 1")
        else:
            check_count("n_clusters", self.n_clusters, ' or "auto"')
        for name in "min_k", "max_k":
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
                if not is_auto:
                    raise ValueError(f'{name}=... only applies with n_clusters="auto"')
        if self.min_k and self.max_k and self.min_k > self.max_k:
            raise ValueError(f"min_k={self.min_k} is above max_k={self.max_k}")
        for other, is_given in (
            ('n_clusters="auto"', is_auto),
            ("trim=...", self.trim),
            ("stability=True", self.stability),
        ):
            if self.limit and is_given:
                raise ValueError(f"{self.limit} cannot be combined with {other}")

    @property
    def limit(self) -> str | None:
        """An option that limits the sizes, as messages spell it."""
        given = (f"{name}=..." for name in ("size_min", "size_max") if getattr(self, name) is not None)
        return "balance=True" if self.balance else next(given, None)

    @property
    def fixes_numbers(self) -> bool:
        """Whether there is a limit for each cluster, which its number must then go on naming."""
        return bool(np.ndim(self.size_min) or np.ndim(self.size_max))

    def fit(self, problem: Problem, label: str) -> tuple[Model, Any]:
        """The model, and the `Choice` of k if that was "auto"."""
        if self.n_clusters == "auto":
            choice, least = self.choose(problem, label), self.min_k or 1
            return choice.model(next((k for k in choice.candidates if k >= least), least)), choice
        check_k(self.n_clusters, problem.source.shape[0] if problem.options.trim else problem.points.n_positive, label)
        if not self.limit:
            return problem.fit(self.n_clusters), None
        from fastkm.variants.balanced import fit_balanced  # Most fits need not import this.

        return fit_balanced(problem, self.n_clusters, self.size_min, self.size_max), None

    def choose(self, problem: Problem, label: str) -> Any:
        from fastkm.selection import choose  # Most fits know k, and need not import this.

        least, n_rows = self.min_k or 1, problem.points.n_positive
        check_k(least, n_rows, label, "min_k")
        return choose(problem, None if self.max_k is None else range(least, min(self.max_k, n_rows) + 1), least)


def check_k(k: int, n_rows: int, label: str, name: str = "n_clusters") -> None:
    if k > n_rows:
        raise ValueError(f"{name}={k} asks for more clusters than the {n_rows} row(s) of {label} that can be used")
