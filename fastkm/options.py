"""The options of a fit, and their checks."""

import dataclasses
from collections.abc import Callable
from typing import Any

from fastkm.backends.dense.choice import ALGORITHMS
from fastkm.core.validation import check_amount, check_choice, check_count, check_random_state
from fastkm.core.weighting import SCALES
from fastkm.fitting.efforts import EFFORTS, Effort, effort_named
from fastkm.fitting.seeding import METHODS
from fastkm.objectives.means import Objective
from fastkm.objectives.registry import METRICS


@dataclasses.dataclass
class Options:
    """docs/reference.md says what each means."""

    init: Any = "k-means++"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    target_inertia: float | None = None
    feature_weights: Any = None
    scale: str | None = None
    metric: str = "euclidean"
    effort: str = "auto"
    algorithm: str = "auto"
    n_threads: int | None = None
    verbose: int = 0
    callback: Callable | None = None
    random_state: Any = None
    copy_x: bool = True

    @classmethod
    def parse(cls, options: dict[str, Any]) -> "Options":
        for name in options:
            if name not in cls.__dataclass_fields__:
                check_choice("an option", name, cls.__dataclass_fields__)
        return cls(**options)

    @property
    def resolved_effort(self) -> Effort:
        return effort_named(self.effort, has_given_centers=not (isinstance(self.init, str) or callable(self.init)))

    @property
    def objective(self) -> Objective:
        return METRICS[self.metric]

    def __post_init__(self) -> None:
        if isinstance(self.init, str) or not (callable(self.init) or hasattr(self.init, "__len__")):
            check_choice("init", self.init, METHODS, ", an array or a callable")
        if not (isinstance(self.n_init, str) and self.n_init == "auto"):
            check_count("n_init", self.n_init, ' or "auto"')
        check_count("max_iter", self.max_iter)
        check_amount("tol", self.tol)
        if self.target_inertia is not None:
            check_amount("target_inertia", self.target_inertia)
        check_choice("scale", self.scale, SCALES)
        check_choice("metric", self.metric, METRICS)
        check_choice("effort", self.effort, EFFORTS)
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        if self.n_threads is not None:
            check_count("n_threads", self.n_threads, " or None")
        check_amount("verbose", self.verbose)
        check_random_state(self.random_state)
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"Expected callback to be callable or None; got {self.callback!r}.")
        if self.objective.normalizes_rows and self.scale is not None:
            raise ValueError(f'Expected scale=None with metric="{self.metric}": shifting changes directions.')
