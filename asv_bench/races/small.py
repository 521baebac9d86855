"""Small input.

The default call on iris, 150 × 4 with k=3.
"""

from .. import jobs, report
from ..arena import Arena
from ..cases import IRIS


def run(arena: Arena) -> None:
    names = arena.contestants("fastkm", "scikit-learn")
    repeat = 40 * arena.options.repeat
    results = {IRIS.name: {name: arena.fit(name, IRIS, jobs.default_fit, repeat=repeat) for name in names}}
    seconds = report.pluck(results, "seconds")
    report.speed_table("Time", seconds)
    report.rss_table(report.pluck(results, "rss"), "scikit-learn")
    report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), each=1)
