"""Optima.

Mean RSS and median time over the seeds. `fastkm` is the default effort, and `scikit-learn-10` is
`n_init=10`.
"""

from argparse import ArgumentParser
from pathlib import Path
from statistics import mean, median

import numpy as np

from .. import charts, jobs, report
from ..arena import Arena, Result
from ..cases import Case
from ..contestants import is_ours
from ..worker import ROOT

CLUSTERS = {"a3": 50, "birch1": 100, "birch2": 100, "u1060": 100, "glass": 6, "liver": 20, "skin": 25}
# Published values; the data folder's SOURCES.md has the credits.
BEST_KNOWN = {"glass": 72.9647, "liver": 80044.73, "skin": 1.0228e8}


def add_arguments(parser: ArgumentParser) -> None:
    default = ROOT.parent / "shared" / "data"
    parser.add_argument("--data", type=Path, default=default, metavar="FOLDER", help="default: ../shared/data")


def read(folder: Path, name: str) -> np.ndarray:
    archive = folder / f"{name}.npz"
    X = np.load(archive)["X"] if archive.exists() else np.load(folder / f"{name}.npy")
    return np.ascontiguousarray(X, dtype=np.float64)


def over_seeds(arena: Arena, name: str, case: Case) -> Result:
    seeds = range(arena.options.seeds)
    runs = [arena.fit(name, case, jobs.default_fit, repeat=1, random_state=seed) for seed in seeds]
    return Result(median(run.seconds for run in runs), mean(run.rss for run in runs), None)


def draw(path: Path, results: report.Grid) -> None:
    with charts.panels(path, len(results), 4) as panels:
        for axes, (case, row) in zip(panels, results.items(), strict=True):
            lowest = min(result.rss for result in row.values())
            for name, (seconds, rss, _) in row.items():
                axes.scatter(seconds, 100 * (rss / lowest - 1), label=name, marker="o" if is_ours(name) else "x")
            axes.set(title=f"{case}, k={CLUSTERS[case]}", xscale="log")
            axes.set(xlabel="median seconds", ylabel="mean RSS above the lowest, %")
            axes.tick_params(which="minor", labelbottom=False)
        handles, labels = panels[0].get_legend_handles_labels()
        panels[0].figure.legend(handles, labels, loc="outside lower center", ncols=4)


def run(arena: Arena) -> None:
    folder = arena.options.data.resolve() / "shapes"
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is missing; name the folder that holds shapes/ with --data")
    efforts = "fastkm-draft", "fastkm-plain", "fastkm", "fastkm-best"
    names = arena.contestants(*efforts, "scikit-learn", "scikit-learn-10", "bkmeans")
    cases = arena.cases(Case(name, k, read, (folder, name)) for name, k in CLUSTERS.items())
    results = {case.name: {name: over_seeds(arena, name, case) for name in names} for case in cases}
    seconds, rss = report.pluck(results, "seconds"), report.pluck(results, "rss")
    for case in rss.keys() & BEST_KNOWN:
        rss[case]["best known"] = BEST_KNOWN[case]
    report.rss_table(rss, "bkmeans")
    report.grid_table("Time", seconds, report.duration)
    report.rss_verdict(rss, "fastkm", "bkmeans", 1e-3)
    report.lead_verdict("fastkm against bkmeans", report.leads(seconds, "fastkm", ["bkmeans"]), each=3, mean=5)
    report.rss_verdict(rss, "fastkm-best", "best known", 1e-3)
    if arena.options.charts and names and cases:
        draw(arena.options.charts / "optima.png", results)
