"""Draft effort.

`effort="draft"` against superkmeans' default `train` and `assign`. A quantiser of superkmeans, or rabitqlib with ten
iterations, counts as a rival too where it ends within 0.5% of the RSS of 25 Lloyd iterations, or below the default.
"""

from collections.abc import Callable

import numpy as np

from .. import contestants, jobs, report
from ..arena import Arena
from ..cases import EMBEDDINGS
from ..contestants import CONTESTANTS, Contestant, Fit

OURS, PEER, LLOYD, SLACK = "fastkm-draft", "superkmeans", "25 iterations", 5e-3
OTHERS = {
    f"{PEER}-{name}": Contestant(PEER, PEER, {"quantizer": name}, "SuperKMeans") for name in ("sq8", "lvq4", "rabitq")
}
OTHERS |= {name: Contestant("rabitqlib", "rabitqlib", {"niter": 10}, name) for name in ("QGKMeans", "RaBitQKMeans")}
CONTESTANTS.update(OTHERS)


def default_fit(name: str, X: np.ndarray, k: int) -> Callable[[], Fit]:
    if CONTESTANTS[name].module != "rabitqlib":
        return jobs.default_fit(name, X, k)

    def call() -> Fit:
        model = contestants.build(name, X.shape[1], max(k, 64))  # Its graph needs more centres than the warm-up has.
        model.train(X)
        return Fit(model.centroids, model.assignments)

    return call


def run(arena: Arena) -> None:
    names, cases = arena.contestants(OURS, PEER, *OTHERS), arena.cases(EMBEDDINGS.values())
    results = {case.name: {name: arena.fit(name, case, default_fit) for name in names} for case in cases}
    seconds, rss = report.pluck(results, "seconds"), report.pluck(results, "rss")
    rivals = {}
    for case in cases:
        found = rss[case.name]
        found[LLOYD] = arena.fit("fastkm", case, jobs.fixed_fit, repeat=1, max_iter=25).rss
        allowed = max(found[LLOYD] * (1 + SLACK), found.get(PEER, 0))
        rivals[case.name] = {
            name: t for name, t in seconds[case.name].items() if name == OURS or found[name] <= allowed
        }
    report.grid_table("Time", seconds, report.duration)
    report.rss_table(rss, LLOYD)
    report.speed_table("Rivals", rivals)
    report.lead_verdict("draft", report.leads(rivals, OURS), each=1.2, mean=2)
    report.rss_verdict(rss, OURS, LLOYD, SLACK)
