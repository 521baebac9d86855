"""Width of the command line.

Each command as a whole process, on the inputs of the `width` race as CSV, beside the pandas and scikit-learn
script for the same job. `choose-k` and `compare` get at most 30,000 rows.
"""

import tempfile
from pathlib import Path

import numpy as np

from .. import report
from ..arena import Arena
from ..cases import Case, rows
from .command import whole_process
from .width import CASES, SWEEP, SWEEP_ROWS, documents

RUNS = 20
PRELUDE = """
import pickle, sys
import numpy as np, pandas as pd
from sklearn.cluster import KMeans

source, model_path, target, k = *sys.argv[1:4], int(sys.argv[4])
table = pd.read_csv(source)
X = table.filter(like="x")
"""
LABEL = """
table["cluster"], table["distance"] = model.predict(X), model.transform(X).min(axis=1)
table.to_csv(target, index=False)
"""
SCRIPTS = {
    "cluster": f"model = KMeans(k, random_state=0).fit(X)\npickle.dump(model, open(model_path, 'wb')){LABEL}",
    "predict": f"model = pickle.load(open(model_path, 'rb')){LABEL}",
    "choose-k": f"""
from sklearn.metrics import calinski_harabasz_score, silhouette_score
for model in [KMeans(size, random_state=0).fit(X) for size in {SWEEP}][1:]:
    print(calinski_harabasz_score(X, model.labels_), silhouette_score(X, model.labels_, sample_size=1000))
""",
    "compare": f"""
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix
for weights in 1, (X - X.mean()).abs().mean(), X.std(), X.var(), X.std() / X.mean():
    weighted = (X * weights**0.5).to_numpy()
    for seed in range({RUNS} + 1):
        model = KMeans(k, init="random", n_init=1, tol=0, random_state=seed).fit(weighted)
        overlap = contingency_matrix(table["group"], model.labels_)
        print(overlap[linear_sum_assignment(overlap, maximize=True)].sum())
""",
    "breaks": """
from ckmeans import ckmeans
table["class"] = np.searchsorted([part[-1] for part in ckmeans(table["x0"].to_numpy(), k)], table["x0"])
table.to_csv(target, index=False)
""",
    "cluster --text": f"""
from sklearn.feature_extraction.text import TfidfVectorizer
X = TfidfVectorizer(stop_words="english", sublinear_tf=True).fit_transform(table["text"])
model = KMeans(k, random_state=0).fit(X){LABEL}""",
}


def write_inputs(folder: Path, case: Case) -> dict[str, Path]:
    """The file that each command reads."""
    import polars as pl

    X = rows(case)
    table = pl.DataFrame(X.round(4), [f"x{j}" for j in range(X.shape[1])])
    table = table.with_columns(group="g" + pl.Series(np.arange(len(X)) % case.k).cast(pl.String))
    whole, head, texts = (folder / f"{name}.csv" for name in ("whole", "head", "texts"))
    table.write_csv(whole)
    table.head(SWEEP_ROWS).write_csv(head)
    pl.DataFrame({"text": documents(min(len(X), SWEEP_ROWS))}).write_csv(texts)
    return {
        **dict.fromkeys(("cluster", "predict", "breaks"), whole),
        **dict.fromkeys(("choose-k", "compare"), head),
        "cluster --text": texts,
    }


def command_line(name: str, use: str, source: Path, k: str) -> list[str | Path]:
    model, target = source.with_name(name), source.with_name("out.csv")
    if name != "fastkm":
        return ["-c", PRELUDE + SCRIPTS[use], source, model, target, k]
    arguments = {
        "cluster": ["cluster", source, "-k", k, "--scale", "none", "--model", model, "-o", target],
        "predict": ["predict", model, source, "-o", target],
        "choose-k": ["choose-k", source, "--scale", "none", "--max-k", str(SWEEP[-1])],
        "compare": ["compare", source, "--truth", "group", "--runs", str(RUNS)],
        "breaks": ["breaks", source, "--column", "x0", "-k", k, "-o", target],
        "cluster --text": ["cluster", source, "--text", "text", "-k", k, "-o", target],
    }
    return ["-m", "fastkm", *arguments[use]]


def run(arena: Arena) -> None:
    names = arena.contestants("fastkm", "scikit-learn")

    def best(arguments: list[str | Path]) -> float:
        first = whole_process(arena, *arguments)
        # A short run is noisy, and fastkm's first may have had to fill the kernels' cache.
        is_enough = first > 5 and arguments[0] == "-c"
        return first if is_enough else min(first, whole_process(arena, *arguments))

    for case in arena.cases(CASES):
        with tempfile.TemporaryDirectory() as folder:
            seconds = {
                use: {name: best(command_line(name, use, source, str(case.k))) for name in names}
                for use, source in write_inputs(Path(folder), case).items()
            }
        report.speed_table("{:,} × {}, k={}".format(*case.args, case.k), seconds)
        report.lead_verdict(case.name, report.leads(seconds, "fastkm"), each=1 if case.name == "small" else 2)
