"""The objective behind the options `metric` and `missing`."""

from fastkm.core.validation import check_choice

from .gaps import Gapped
from .geographic import Geographic
from .means import Objective
from .spherical import Spherical

MISSING = ("error", "ignore")
METRICS: dict[str, Objective] = {objective.metric: objective for objective in (Objective(), Spherical(), Geographic())}
_IGNORING_MISSING = {objective.metric: objective for objective in (Gapped(), Geographic("ignore"))}


def objective_for(metric: str, missing: str = "error") -> Objective:
    check_choice("metric", metric, METRICS)
    check_choice("missing", missing, MISSING)
    if missing == "ignore" and metric not in _IGNORING_MISSING:
        raise ValueError(f'missing="ignore" cannot be combined with metric="{metric}", which needs whole rows.')
    return (METRICS if missing == "error" else _IGNORING_MISSING)[metric]
