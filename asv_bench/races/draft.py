"""Draft effort.

`effort="draft"` against superkmeans' default `train` and `assign`, where d ≥ 128 and k ≥ 256.
"""

from .. import jobs, report
from ..arena import Arena
from ..cases import WORKLOADS


def run(arena: Arena) -> None:
    names = arena.contestants("fastkm-draft", "superkmeans")
    cases = arena.cases(WORKLOADS[name] for name in ("fashion256", "tokens", "uniform"))
    results = {case.name: {name: arena.fit(name, case, jobs.default_fit) for name in names} for case in cases}
    seconds, rss = report.pluck(results, "seconds"), report.pluck(results, "rss")
    report.speed_table("Time", seconds)
    report.rss_table(rss, "superkmeans")
    report.lead_verdict("draft", report.leads(seconds, "fastkm-draft"), each=2)
    report.rss_verdict(rss, "fastkm-draft", "superkmeans", 0)
