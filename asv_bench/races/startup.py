"""Start-up.

Compiling is the first `kmeans()` call ever, with an empty cache, less the same call repeated. A whole
process imports the library and clusters iris, with the cache filled.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from .. import report, workloads
from ..arena import Arena
from ..cases import IRIS, Case, rows
from ..worker import ROOT, Worker

CASES = [
    IRIS,
    Case("low-d", 256, workloads.blobs, (200_000, 2, 50, "float64")),
    Case("high-d", 256, workloads.blobs, (50_000, 256, 50, "float32")),
]
SCRIPTS = {
    "fastkm": "from fastkm import kmeans; kmeans(X, 3)",
    "scikit-learn": "from sklearn.cluster import KMeans; KMeans(3).fit(X)",
}


def first_call(case: Case) -> tuple[float, int]:
    """Return the extra seconds that the first call takes, and how many functions it compiles."""
    from numba.core.event import install_recorder

    from fastkm import kmeans

    X, marks = rows(case), []
    with install_recorder("numba:compile") as compiler:
        for _ in range(2):
            start = time.perf_counter()
            kmeans(X, case.k, random_state=0)
            marks.append(time.perf_counter() - start)
    return marks[0] - marks[1], sum(event.is_start for _, event in compiler.buffer)


def in_new_process(env: dict[str, str], case: Case) -> tuple[float, int]:
    with closing(Worker(env)) as worker:
        return worker.call(first_call, case)


def whole_process(env: dict[str, str], name: str, iris: Path) -> float:
    script = f"import sys, numpy; X = numpy.load(sys.argv[1]); {SCRIPTS[name]}"
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", script, iris], env=env, cwd=ROOT, check=True)
    return time.perf_counter() - start


def race_compiling(arena: Arena, folder: Path) -> None:
    lines, compiling = [], []
    for case in arena.cases(CASES):
        (folder / case.name).mkdir()
        env = arena.env | {"NUMBA_CACHE_DIR": str(folder / case.name)}
        (cold, compiled), (warm, recompiled) = in_new_process(env, case), in_new_process(env, case)
        arena.check(compiled > 0, f"{case.name}: the first process found a cache outside NUMBA_CACHE_DIR")
        arena.check(recompiled == 0, f"{case.name}: the next process compiled {recompiled} functions again")
        compiling.append(cold)
        shape = "{:,} × {}, k={}".format(*rows(case).shape, case.k)
        lines.append([case.name, shape, report.duration(cold), compiled, report.duration(warm)])
    report.table(["Data", "Shape", "Compiling", "Functions", "Loading the cache in the next process"], lines)
    report.limit_verdict("compiling", compiling, 10, report.duration)


def run(arena: Arena) -> None:
    names = arena.contestants(*SCRIPTS)
    with tempfile.TemporaryDirectory() as scratch:
        if "fastkm" in names:
            race_compiling(arena, Path(scratch))
        iris = Path(scratch, "iris.npy")
        np.save(iris, rows(IRIS))
        env = arena.env | {"NUMBA_CACHE_DIR": str(Path(scratch, IRIS.name))}
        # One more run than asked for, since the first may have to fill the cache.
        runs = range(arena.options.repeat + 1)
        seconds = {IRIS.name: {name: min(whole_process(env, name, iris) for _ in runs) for name in names}}
    report.speed_table("Whole process", seconds)
    report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), each=1)
