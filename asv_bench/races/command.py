"""The command line.

The whole process: read a CSV, find 10 clusters, and write the rows with their cluster and distance. Its peer is the
pandas and scikit-learn script for the same job. The clean table has 5 million rows of an ID, a text column and 6
numbers. The messy one has a fifth as many, with gaps in a fifth of them, amounts like $1,234.50 to take logarithms of,
and two columns of categories. The script fills gaps with means, so the two RSS are not comparable there.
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
MESSY_SCRIPT = f"""
import sys
import numpy as np, pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

table = pd.read_csv(sys.argv[1], na_values=["?"])
numbers = table.drop(columns="customer_id").select_dtypes("number")
numbers["spend"] = np.log1p(table["spend"].str.replace("[$,]", "", regex=True).astype(float))
parts = [np.nan_to_num(StandardScaler().fit_transform(numbers))]
for name in "region", "plan":
    indicators = pd.get_dummies(table[name], dtype=float).to_numpy()
    parts.append(indicators / np.sqrt(indicators.var(axis=0).sum()))
X = np.hstack(parts)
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


def write_messy_input(path: Path, n: int) -> None:
    import polars as pl

    rng = np.random.default_rng(0)
    rows = pl.DataFrame(workloads.blobs(n, WIDTH, K, "float64").round(4), [f"x{j}" for j in range(WIDTH)])
    rows = rows.cast(pl.String)
    gap_columns = rng.integers(5 * WIDTH, size=n)
    for j, spelling in enumerate([None, "NA", "n/a", "?", "null", None]):
        rows = rows.with_columns(rows[:, j].scatter(np.flatnonzero(gap_columns == j), spelling))
    rows.with_columns(
        name="Customer " + pl.Series(rng.permutation(n)).cast(pl.String),
        joined=pl.Series(rng.integers(15_000, 20_000, n)).cast(pl.Date),
        region=pl.Series(["north", "south", "east", "west"]).gather(rng.integers(4, size=n)),
        plan=pl.Series(["basic", "plus, monthly", "pro"]).gather(rng.integers(3, size=n)),
        spend=pl.Series([f"${amount:,.2f}" for amount in rng.lognormal(6, 1.5, n).tolist()]),
    ).with_row_index("customer_id").write_csv(path)


def whole_process(arena: Arena, *arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=arena.env, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def written_rss(arena: Arena, name: str, path: Path, n: int) -> float:
    import polars as pl

    distances = pl.read_csv(path, columns=["distance"]).to_series()
    arena.check(distances.count() == n, f"{name} wrote {distances.count()} distances")
    return float((distances**2).sum())


def run(arena: Arena) -> None:
    names, n = arena.contestants("fastkm", "scikit-learn"), arena.options.csv_rows
    cases = {
        "clean": (write_input, n, SCRIPT, ["--scale", "none"]),
        "messy": (write_messy_input, n // 5, MESSY_SCRIPT, ["--categorical", "auto", "--log", "spend"]),
    }
    seconds, rss = ({case: {} for case in cases} for _ in range(2))
    for case, (write, n_rows, script, options) in cases.items():
        with tempfile.TemporaryDirectory() as scratch:
            source, target = Path(scratch, "rows.csv"), Path(scratch, "clustered.csv")
            write(source, n_rows)
            commands = {
                "fastkm": ["-m", "fastkm", "cluster", source, "-k", str(K), *options, "-o", target],
                "scikit-learn": ["-c", script, source, target],
            }
            for name in names:
                # Twice at most, since a run is long; the first may have to fill the kernels' cache.
                runs = range(min(2, arena.options.repeat))
                seconds[case][name] = min(whole_process(arena, *commands[name]) for _ in runs)
                rss[case][name] = written_rss(arena, name, target, n_rows)
    report.speed_table("Whole process", seconds)
    report.rss_table({"clean": rss["clean"]}, "scikit-learn")
    report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), each=3)
    if "fastkm" in names:
        answers = [min(whole_process(arena, "-m", "fastkm", "--help") for _ in range(arena.options.repeat))]
        report.limit_verdict("--help", answers, 0.3, report.duration)
