"""The command line.

The whole process: read a CSV of 5 million rows (an ID, a text column and 6 numbers), find 10 clusters,
and write the rows with their cluster and distance. Its peer is the pandas and scikit-learn script for the same job.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from .. import report, workloads
from ..arena import Arena
from ..worker import ROOT

K, WIDTH = 10, 6
SCRIPT = f"""
import sys
import pandas as pd
from sklearn.cluster import KMeans

table = pd.read_csv(sys.argv[1])
X = table.drop(columns="id").select_dtypes("number")
model = KMeans({K}, random_state=0).fit(X)
table["cluster"], table["distance"] = model.labels_, model.transform(X).min(axis=1)
table.to_csv(sys.argv[2], index=False)
"""


def add_arguments(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--csv-rows", type=int, default=5_000_000, metavar="N", help="default: 5 million")


def write_input(path: Path, n: int) -> None:
    import polars as pl

    rows = pl.DataFrame(workloads.blobs(n, WIDTH, K, "float64").round(4), [f"x{j}" for j in range(WIDTH)])
    region = pl.Series("region", ["north", "south", "east", "west"]).gather(np.arange(n) % 4)
    rows.insert_column(0, region).with_row_index("id").write_csv(path)


def whole_process(arena: Arena, *arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=arena.env, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def written_rss(arena: Arena, name: str, path: Path) -> float:
    import polars as pl

    distances = pl.read_csv(path, columns=["distance"]).to_series()
    arena.check(distances.count() == arena.options.csv_rows, f"{name} wrote {distances.count()} distances")
    return float((distances**2).sum())


def run(arena: Arena) -> None:
    names, seconds, rss = arena.contestants("fastkm", "scikit-learn"), {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "rows.csv"), Path(scratch, "clustered.csv")
        write_input(source, arena.options.csv_rows)
        commands = {
            "fastkm": ["-m", "fastkm", "cluster", source, "-k", str(K), "-o", target],
            "scikit-learn": ["-c", SCRIPT, source, target],
        }
        for name in names:
            # Twice at most, since a run is long; the first may have to fill the kernels' cache.
            seconds[name] = min(whole_process(arena, *commands[name]) for _ in range(min(2, arena.options.repeat)))
            rss[name] = written_rss(arena, name, target)
    report.speed_table("Whole process", {"CSV": seconds})
    report.rss_table({"CSV": rss}, "scikit-learn")
    report.lead_verdict("fastkm", report.leads({"CSV": seconds}, "fastkm"), each=3)
    if "fastkm" in names:
        answers = [min(whole_process(arena, "-m", "fastkm", "--help") for _ in range(arena.options.repeat))]
        report.limit_verdict("--help", answers, 0.3, report.duration)
