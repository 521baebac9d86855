"""A named data set that each process loads for itself, so that rows never cross a pipe."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from . import embeddings, workloads
from .cache import cached


@dataclass(frozen=True)
class Case:
    name: str
    k: int
    make: Callable[..., np.ndarray]
    args: tuple = ()


@lru_cache(maxsize=1)
def rows(case: Case) -> np.ndarray:
    return case.make(*case.args)


def start_rows(X: np.ndarray, k: int) -> np.ndarray:
    """Draw k distinct rows: equal ones would race the libraries' different empty-cluster repairs."""
    drawn = X[np.random.default_rng(0).choice(len(X), min(len(X), 4 * k), replace=False)]
    _, first = np.unique(drawn, axis=0, return_index=True)
    return drawn[np.sort(first)[:k]]


def _workload(name: str) -> np.ndarray:
    return workloads.load(name)[0]


def _iris() -> np.ndarray:
    from sklearn.datasets import load_iris

    return load_iris().data


WORKLOADS = {name: Case(name, k, _workload, (name,)) for name, (_, k) in workloads.WORKLOADS.items()}
IRIS = Case("iris", 3, cached, ("iris", _iris))


def embedding(name: str, k: int, make: Callable[[], np.ndarray]) -> Case:
    return Case(name, k, cached, (make.__name__, make))


EMBEDDINGS = {
    case.name: case
    for case in (
        *(WORKLOADS[name] for name in ("patches", "fashion256", "tokens")),
        embedding("states64", 64, embeddings.states),
        embedding("states", 2048, embeddings.states),
        embedding("sift", 4096, embeddings.sift),
        embedding("gpt2", 512, embeddings.gpt2),
        embedding("bert", 1024, embeddings.bert),
    )
}
