"""Large k.

Draft on the rows of sift against one plain scan of as many centres, which is `predict` without principal axes, and
its memory beyond the allowance for the rows. Then the default call against scikit-learn's,
for k from a tenth of the rows to all of them.
"""

from collections.abc import Callable
from unittest.mock import patch

import numpy as np

from .. import embeddings, jobs, report
from ..arena import Arena
from ..cases import EMBEDDINGS, WORKLOADS, Case, embedding, rows
from .memory import peak

FEW_ROWS = 6000


def plain_scan(name: str, X: np.ndarray, k: int) -> Callable[[], np.ndarray]:
    from fastkm import Model

    def call() -> np.ndarray:
        with patch("fastkm.backends.dense.choice.may_pay", return_value=False):
            return Model.from_centers(X[:: len(X) // k][:k]).predict(X)

    return call


def few_rows(case: Case) -> np.ndarray:
    X = case.make(*case.args)
    return X[np.sort(np.random.default_rng(0).choice(len(X), FEW_ROWS, replace=False))]


def run(arena: Arena) -> None:
    drafts = [embedding(f"sift{k}", k, embeddings.sift) for k in (16_384, 65_536)]
    sources = WORKLOADS["cities"], WORKLOADS["table"], EMBEDDINGS["tokens"]
    dense = [
        Case(f"{of.name}{FEW_ROWS // part}", FEW_ROWS // part, few_rows, (of,))
        for of in sources
        for part in (10, 3, 2, 1)
    ]
    chosen, lines, ratios = arena.cases(drafts + dense), [], []
    for case in (case for case in drafts if case in chosen):
        X = rows(case)
        seconds, used = arena.time("fastkm-draft", case, peak, repeat=1, inner=jobs.default_fit)
        labelling = arena.time("fastkm", case, plain_scan, repeat=1).seconds
        beyond = (used - 0.6 * X.nbytes - 40 * len(X) - 64e6) / (case.k * X.shape[1])
        ratios.append(seconds / labelling)
        lines.append([case.k, *map(report.duration, (seconds, labelling)), f"{used / 1e6:.0f} MB", f"{beyond:.0f}"])
    report.table(["k", "Draft", "Plain scan", "Memory", "Bytes a cluster and feature"], lines)
    report.limit_verdict("draft over a plain scan", ratios, 1, report.times)
    names = arena.contestants("fastkm", "scikit-learn")
    results = {
        case.name: {name: arena.fit(name, case, jobs.default_fit) for name in names} for case in dense if case in chosen
    }
    seconds, rss = report.pluck(results, "seconds"), report.pluck(results, "rss")
    report.speed_table("Time", seconds)
    report.grid_table("RSS", rss, "{:.6g}".format)
    report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), each=1)
