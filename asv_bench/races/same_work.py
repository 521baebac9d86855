"""Same work.

25 Lloyd iterations on all rows from the same start, timing the whole call with its final labels.
FAISS and superkmeans convert to float32. The two SuperKMeans take no start and draw their own, and
FAISS's needs 32 columns. `fastkm-lloyd` is the plain scan, without pruning.
"""

import math

from .. import jobs, report, verify
from ..arena import Arena, Result
from ..cases import Case, rows, start_rows
from ..contestants import is_ours

ITERATIONS = 25
DRIFT = 1e-3


def check_agreement(arena: Arena, case: Case, results: dict[str, Result], drift: float = DRIFT) -> None:
    """fastkm's algorithms must agree exactly with each other, and closely with scikit-learn.

    scikit-learn's float32 rounding moves near-ties, so its path drifts. Past `drift`, a naive exact run decides.
    """
    ours = {name: result for name, result in results.items() if is_ours(name)}
    arena.check(len({result.rss for result in ours.values()}) <= 1, f"{case.name}: algorithms differ: {ours}")
    if ours and (peer := results.get("scikit-learn")):
        result, X = next(iter(ours.values())), rows(case)
        if not math.isclose(result.rss, peer.rss, rel_tol=drift):
            exact = verify.lloyd_rss(X, start_rows(X, case.k), result.n_iter)
            complaint = f"{case.name}: RSS {result.rss}, scikit-learn's {peer.rss}, a naive exact run's {exact}"
            arena.check(math.isclose(result.rss, exact, rel_tol=1e-6), complaint)


def run(arena: Arena) -> None:
    peers = "scikit-learn", "intelex", "faiss", "faiss-super", "superkmeans"
    names = arena.contestants("fastkm", "fastkm-lloyd", *peers)
    results = {}
    for case in arena.cases():
        able = [name for name in names if name != "faiss-super" or rows(case).shape[1] >= 32]
        row = {name: arena.fit(name, case, jobs.fixed_fit, max_iter=ITERATIONS) for name in able}
        counts = {name: result.n_iter for name, result in row.items()}
        arena.check(len(set(counts.values())) <= 1, f"{case.name}: unequal iteration counts {counts}")
        check_agreement(arena, case, row)
        results[case.name] = row

    seconds = report.pluck(results, "seconds")
    report.speed_table("Time", seconds)
    report.rss_table(report.pluck(results, "rss"), "scikit-learn")
    report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), 3.5, 6)
    report.lead_verdict("the plain scan", report.leads(seconds, "fastkm-lloyd"), 1.2, 2)
