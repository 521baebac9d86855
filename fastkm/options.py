"""The options of a fit, and their checks."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from fastkm.backends.dense.choice import ALGORITHMS
from fastkm.core.validation import check_amount, check_choice, check_count, check_random_state
from fastkm.core.weighting import SCALES
from fastkm.fitting.efforts import EFFORTS, Effort, effort_named
from fastkm.fitting.seeding import METHODS
from fastkm.objectives.means import Objective
from fastkm.objectives.registry import objective_for


@dataclasses.dataclass
class Options:
    """docs/reference.md says what each means."""

    init: Any = "k-means++"
    n_init: Any = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    target_inertia: float | None = None
    feature_weights: Any = None
    scale: str | None = None
    metric: str = "euclidean"
    missing: str = "error"
    trim: float = 0.0
    effort: str = "auto"
    algorithm: str = "auto"
    n_threads: int | None = None
    verbose: int = 0
    callback: Callable | None = None
    random_state: Any = None
    copy_x: bool = True

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> "Options":
        for name in options:
            if name not in cls.__dataclass_fields__:
                check_choice("an option", name, cls.__dataclass_fields__)
        return cls(**options)

    @property
    def resolved_effort(self) -> Effort:
        return effort_named(self.effort, has_given_centers=not (isinstance(self.init, str) or callable(self.init)))

    @property
    def objective(self) -> Objective:
        return objective_for(self.metric, self.missing)

    @property
    def learns_weights(self) -> bool:
        return isinstance(self.feature_weights, str) and self.feature_weights == "learned"

    def __post_init__(self) -> None:
        if hasattr(self.init, "get_params") and not hasattr(self.init, "cluster_centers_"):
            raise ValueError(
                f"Expected init to be fitted, but this {type(self.init).__name__} is not. "
                "scikit-learn's clone forgets the fit of a parameter, so pass its model_ instead."
            )
        is_given = callable(self.init) or hasattr(self.init, "__len__") or hasattr(self.init, "cluster_centers_")
        if isinstance(self.init, str) or not is_given:
            check_choice("init", self.init, METHODS, ", an array, a fitted model or a callable")
        if not (isinstance(self.n_init, str) and self.n_init == "auto"):
            check_count("n_init", self.n_init, ' or "auto"')
        check_count("max_iter", self.max_iter)
        check_amount("tol", self.tol)
        if self.target_inertia is not None:
            check_amount("target_inertia", self.target_inertia)
        check_choice("scale", self.scale, SCALES)
        objective = self.objective
        check_amount("trim", self.trim)
        if self.trim >= 1:
            raise ValueError(f"Expected trim to be a share of the rows below 1, such as 0.01; got {self.trim!r}.")
        check_choice("effort", self.effort, EFFORTS)
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        if self.n_threads is not None:
            check_count("n_threads", self.n_threads, " or None")
        check_amount("verbose", self.verbose)
        check_random_state(self.random_state)
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"Expected callback to be callable or None; got {self.callback!r}.")
        if self.learns_weights and (self.trim or self.metric != "euclidean"):
            other = "trim" if self.trim else f'metric="{self.metric}"'
            raise ValueError(f'feature_weights="learned" cannot be combined with {other}.')
        if objective.embedded_width and self.scale is not None:
            raise ValueError(f'scale="{self.scale}" cannot be combined with metric="{self.metric}".')
        if objective.normalizes_rows and self.scale is not None:
            raise ValueError(f'Expected scale=None with metric="{self.metric}": shifting changes directions.')
