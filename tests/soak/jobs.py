"""Random jobs: untidy data, a storage for it, an estimator and its options."""

import dataclasses
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from tests.cases import ALGORITHMS, INITS

# The reference squares them, which needs a wider type than float64.
_EXTREME_UNITS = [1e160, 1e-170] if np.finfo(np.longdouble).maxexp > 1024 else [1.0]
_STORAGES = {"C": 4, "F": 1, "strided": 1, "pandas": 1, "polars": 1, "sparse": 3, "disk": 2, "dask": 1, "frames": 0.3}
_KINDS = {"KMeans": 10, "BalancedKMeans": 5, "FuzzyCMeans": 2, "MiniBatchKMeans": 1, "breaks": 0.5, "many": 1}
_OPTIONS_LACKED = {
    "BalancedKMeans": ("trim", "algorithm"),
    "FuzzyCMeans": ("trim", "algorithm", "metric", "missing", "effort"),
    "MiniBatchKMeans": ("trim", "algorithm", "missing", "effort"),
}


@dataclasses.dataclass
class Job:
    kind: str
    X: np.ndarray
    storage: str
    k: int | str
    sample_weight: np.ndarray | None
    options: dict
    block_rows: int

    @property
    def weights(self):
        return np.ones(len(self.X)) if self.sample_weight is None else self.sample_weight

    def stored(self, folder: Path):
        X = self.X.copy()
        names = [f"x{j}" for j in range(X.shape[1])]
        if self.storage == "disk":
            np.save(folder / "X.npy", X)
            return np.load(folder / "X.npy", mmap_mode="r")
        return {
            "C": lambda: X,
            "F": lambda: np.asfortranarray(X),
            "strided": lambda: X[::-1].repeat(2, axis=1)[::-1, ::2],
            "pandas": lambda: pd.DataFrame(X, columns=names),
            "polars": lambda: pl.DataFrame(X, names, orient="row"),
            "sparse": lambda: sparse.csr_array(X).asformat(["csr", "csc", "coo"][len(X) % 3]),
            "dask": lambda: da.from_array(X, (self.block_rows, -1)),
            "frames": lambda: dd.from_pandas(pd.DataFrame(X, columns=names), chunksize=self.block_rows),
        }[self.storage]()


def _pick(rng, odds):
    """One of a list, or of a dict's keys in proportion to its values."""
    shares = np.array(list(odds.values())) / sum(odds.values()) if isinstance(odds, dict) else None
    return list(odds)[rng.choice(len(odds), p=shares)]


def _log_uniform(rng, most):
    return int(np.exp(rng.uniform(0, np.log(most + 1))))


def _weights(rng, count):
    weights = _pick(rng, [rng.choice([0, 0.01, 1, 7], count), rng.integers(3, size=count), rng.lognormal(0, 6, count)])
    weights[rng.integers(count)] = 1
    return weights.astype(float)


def _rows(rng, n, d, n_groups, storage, metric):
    noise = rng.standard_cauchy((n, d)) if rng.random() < 0.1 else rng.normal(size=(n, d))
    X = rng.normal(size=(n_groups, d))[rng.integers(n_groups, size=n)] + _pick(rng, [0, 1e-6, 0.3, 0.3, 3]) * noise
    if rng.random() < 0.15:
        X = X.round()
    if rng.random() < 0.15:
        X[:, rng.integers(d)] = _pick(rng, [0, 0.1])
    types = {"f8": 6, "f4": 4, "u1": 0.5, "i4": 0.5, "i8": 0.3, "?": 0.3, "f2": 0.5 * (storage in ("C", "F", "disk"))}
    dtype = np.dtype(_pick(rng, types))
    if metric == "geographic" and d == 2:
        X = np.clip(X * _pick(rng, [0.01, 5, 60]) + _pick(rng, [0, [0, 180], [88, 0]]), [-90, -360], [90, 360])
        return X.astype(_pick(rng, ["f8", "f8", "f4", "i4"]))
    if dtype == "f8" and rng.random() < 0.2:
        X = X * _pick(rng, _EXTREME_UNITS)
    elif dtype in ("f4", "f8"):
        X = X * 10.0 ** rng.integers(-6, 7, d if rng.random() < 0.3 else 1) + _pick(rng, {0: 6, 1e4: 1, 1e9: 1})
    else:
        X = np.clip(4 * X, -200, 200)
        X = {"u": np.abs(X), "b": X > 0}.get(dtype.kind, X)
    if rng.random() < (0.7 if storage == "sparse" else 0.1):
        X = X * (rng.random((n, d)) < _pick(rng, [0.05, 0.5])) * (rng.random((n, 1)) < 0.9)
    return X.astype(dtype)


def _limits(rng, total, k):
    sizes, slack = rng.dirichlet(np.full(k, 3)) * total, _pick(rng, [0, 0.1, 1]) * total / k
    uneven = {"size_min": np.floor(np.maximum(sizes - slack, 0)), "size_max": np.ceil(sizes + slack)}
    return _pick(rng, [{}, {}, uneven, {"size_max": np.ceil(1.3 * total / k)}, {"size_min": np.floor(total / k / 2)}])


def draw_job(seed):
    rng = np.random.default_rng(seed)
    kind, storage = _pick(rng, _KINDS), _pick(rng, _STORAGES)
    metric = _pick(rng, {"euclidean": 6, "cosine": 2, "geographic": 1.5})
    metric = metric if kind.endswith("KMeans") else "euclidean"
    n, d = _log_uniform(rng, 1500), _log_uniform(rng, 150)
    is_long, is_trained = seed % 100 == 98, seed % 200 == 199  # Such jobs take other paths, and seconds.
    if is_long:
        n, d = int(rng.integers(25_000, 70_000)), min(d, 6)
    elif is_trained:
        n, d = int(rng.integers(9000, 14_000)), int(rng.integers(50, 70))
    d = 2 if metric == "geographic" else 1 if kind == "breaks" else d
    k = n if n < 40 and rng.random() < 0.1 else _log_uniform(rng, min(n, 30 if is_long else 70))
    k = int(rng.integers(220, 260)) if is_trained else k
    X = _rows(rng, n, d, _log_uniform(rng, 2 * k), storage, metric)
    sample_weight = _weights(rng, n) if rng.random() < 0.4 else None
    rarely = 1 if metric == "euclidean" else 0.03
    options = {
        "init": _pick(rng, [*INITS, *INITS[:1] * 3, X[rng.integers(n, size=k)], "model"]),
        "n_init": _pick(rng, [1, 1, 1, 2]),
        "effort": _pick(rng, ["auto", "draft", "plain", "best" if n * k * d < 3000 else "auto"]),
        "algorithm": _pick(rng, ALGORITHMS),
        "max_iter": _pick(rng, [1, 3, 10] if storage in ("dask", "frames") else [1, 3, 100, 100]),
        "tol": _pick(rng, [0, 1e-4]),
        "metric": metric,
        "missing": "ignore" if rng.random() < (0.02 if metric == "cosine" else 0.3) else "error",
        "trim": _pick(rng, {0: 7, 0.01: 1, 0.1: 1, 0.6: 0.5}),
        "scale": _pick(rng, {None: 3, "minmax": rarely, "standard": rarely, "robust": rarely}),
        "feature_weights": _pick(rng, {None: 5, "std": 0.5, "mad": 0.5, "var": 0.3, "learned": rarely, "given": 1}),
        "n_threads": _pick(rng, [1, 2]),
        "random_state": seed,
    }
    if options["feature_weights"] == "given":
        options["feature_weights"] = _weights(rng, d)
    if metric == "geographic" and rng.random() < 0.95:
        options["feature_weights"] = None
    if kind == "BalancedKMeans":
        options |= _limits(rng, n if sample_weight is None else sample_weight.sum(), k)
    if kind == "KMeans" and n * d < 3000 and storage not in ("dask", "frames") and rng.random() < 0.06:
        k, options["init"], options["effort"] = "auto", "k-means++", _pick(rng, ["auto", "draft", "plain"])
    if kind == "FuzzyCMeans":
        options["m"] = _pick(rng, [1.05, 1.5, 2.0, 2.0, 4.0])
    options = {name: value for name, value in options.items() if name not in _OPTIONS_LACKED.get(kind, ())}
    if kind.endswith("KMeans") and options.get("missing") == "ignore" and X.dtype.kind == "f" and storage != "sparse":
        X = np.where(rng.random((n, d)) < _pick(rng, [0, 0.02, 0.2, 0.6]), np.nan, X).astype(X.dtype)
    return Job(kind, X, storage, k, sample_weight, options, block_rows=n // int(rng.integers(1, 4)) + 1)
