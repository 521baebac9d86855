"""Cluster.

The same Lloyd iterations, final labels included, on a `LocalCluster` of two one-thread workers that
already hold the rows in 8 chunks. Then what an iteration costs beside its arithmetic.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import contestants, report, verify
from ..arena import Arena
from ..cases import WORKLOADS, Case, rows, start_rows
from ..contestants import CONTESTANTS, Contestant, Fit

CONTESTANTS["dask-ml"] = Contestant("dask-ml", "dask_ml.cluster")

CASES = [WORKLOADS[name] for name in ("table", "patches", "fashion10")]
ITERATIONS, CHUNKS = 25, 8


@contextmanager
def two_workers() -> Iterator[Any]:
    from distributed import Client, LocalCluster

    # Without an address of its own, the scheduler's HTTP port is not tied to `host`.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def fit_on_cluster(name: str, case: Case) -> tuple[float, Fit]:
    import dask.array as da
    from distributed import wait

    X = rows(case)
    with two_workers() as client:
        chunks = np.array_split(X, CHUNKS)
        stored = da.concatenate(
            [da.from_delayed(held, c.shape, c.dtype) for held, c in zip(client.scatter(chunks), chunks, strict=True)]
        ).persist()
        wait(stored)
        options = {"n_clusters": case.k, "init": start_rows(X, case.k), "tol": 0}
        for max_iter in 1, ITERATIONS:  # The first fit loads the kernels.
            start = time.perf_counter()
            model = contestants.build(name, max_iter=max_iter, **options).fit(stored)
            labels = model.labels_.compute()
        return time.perf_counter() - start, Fit(model.cluster_centers_, labels, model.n_iter_)


def overheads(chunk_counts: list[int]) -> list[float]:
    """Seconds an iteration on chunks so small that their arithmetic is nothing."""
    import dask.array as da

    from fastkm import kmeans

    def overhead(n_chunks: int) -> float:
        X, times = da.random.default_rng(0).random((500 * n_chunks, 16), chunks=(500, -1)), []
        kmeans(X, 8, init=np.eye(8, 16), max_iter=12, tol=0, callback=lambda _: times.append(time.perf_counter()))
        return float(np.median(np.diff(times)))

    with two_workers():
        return [overhead(count) for count in chunk_counts]


def run(arena: Arena) -> None:
    names, seconds, rss = arena.contestants("fastkm", "dask-ml"), {}, {}
    for case in arena.cases(CASES):
        seconds[case.name], rss[case.name] = {}, {}
        for name in names:
            seconds[case.name][name], fit = arena.call(name, fit_on_cluster, name, case)
            rss[case.name][name] = verify.cost(rows(case), fit.centers)
            arena.check(fit.n_iter == ITERATIONS, f"{name} on {case.name}: {fit.n_iter} iterations")
            if contestants.is_ours(name):
                arena.check_labels(name, case, fit)
    report.speed_table("Time", seconds)
    report.rss_table(rss, "dask-ml")
    report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), each=5)
    if "fastkm" in names:
        counts = [2, 16, 128]
        costs = map(report.duration, arena.call("fastkm", overheads, counts))
        report.table(["Chunks", "Overhead of an iteration"], zip(counts, costs, strict=True))
