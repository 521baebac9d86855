"""Time to quality.

The default call, with its exact labels, against `train` alone of FAISS's e-means with its default five passes.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from .. import charts, contestants, jobs, report, verify
from ..arena import Arena, Result
from ..cases import EMBEDDINGS, Case, rows
from ..contestants import CONTESTANTS, Contestant

PEER = "e-means"
CONTESTANTS[PEER] = Contestant("faiss-cpu", "faiss.contrib.e_means", estimator="NumpyEmeans")
CHARTED = "tokens", "states", "sift"


def train(name: str, X: np.ndarray, k: int, passes: int) -> Callable[[], np.ndarray]:
    return lambda: contestants.build(name, X.shape[1], k, nepochs=passes).train(X)[0]


def e_means(arena: Arena, case: Case, passes: int = 5) -> Result:
    seconds, centers = arena.time(PEER, case, train, passes=passes)
    return Result(seconds, verify.cost(rows(case), centers), passes)


def draw(arena: Arena, path: Path, cases: list[Case], results: report.Grid) -> None:
    with charts.panels(path, len(cases), 3) as panels:
        for axes, case in zip(panels, cases, strict=True):
            ours, peer = results[case.name]["fastkm"], results[case.name][PEER]
            curves = {
                "fastkm: draft, default": [arena.fit("fastkm-draft", case, jobs.default_fit), ours],
                "FAISS e-means: 1, 2, 5 passes": [e_means(arena, case, 1), e_means(arena, case, 2), peer],
            }
            for (label, points), marker in zip(curves.items(), "ox", strict=True):
                excess = [100 * (point.rss / peer.rss - 1) for point in points]
                axes.plot([point.seconds for point in points], excess, marker=marker, label=label)
            axes.set(title=f"{case.name}, k={case.k}", xlabel="seconds", ylabel="RSS above five passes of e-means, %")
            axes.set_xlim(left=0)
        panels[0].figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)


def run(arena: Arena) -> None:
    if len(arena.contestants("fastkm", PEER)) < 2:
        return
    cases = arena.cases(EMBEDDINGS.values())
    results = {
        case.name: {"fastkm": arena.fit("fastkm", case, jobs.default_fit), PEER: e_means(arena, case)} for case in cases
    }
    seconds, rss = report.pluck(results, "seconds"), report.pluck(results, "rss")
    report.speed_table("Time", seconds)
    report.rss_table(rss, PEER)
    report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), each=2, mean=4)
    report.rss_verdict(rss, "fastkm", PEER, 1e-3)
    if arena.options.charts and (charted := [case for case in cases if case.name in CHARTED]):
        draw(arena, arena.options.charts / "quality.png", charted, results)
