"""The objective behind each value of the option `metric`."""

from .means import Objective
from .spherical import Spherical

METRICS: dict[str, Objective] = {objective.metric: objective for objective in (Objective(), Spherical())}
