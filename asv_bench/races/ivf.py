"""A vector index.

The vectors that a FAISS IVF index scans for a recall@10 of 0.9, with the centres of draft and of `faiss.Kmeans`.
The queries are held out of the rows.
"""

import numpy as np

from .. import contestants, embeddings, report
from ..arena import Arena
from ..cases import EMBEDDINGS, Case, embedding, rows

N_QUERIES, RECALL = 2000, 0.9


def split(case: Case) -> tuple[np.ndarray, np.ndarray]:
    X = rows(case)
    queries = np.random.default_rng(0).choice(len(X), N_QUERIES, replace=False)
    return np.delete(X, queries, axis=0), X[queries]


def centers_of(name: str, case: Case) -> np.ndarray:
    X, _ = split(case)
    if name != "faiss":
        return contestants.fit(name, X, case.k, random_state=0).centers
    model = contestants.build(name, X.shape[1], case.k)
    model.train(X)
    return model.centroids


def scanned(case: Case, all_centers: list[np.ndarray]) -> list[float]:
    """The mean over the queries, interpolated between the two numbers of probes whose recalls enclose the goal."""
    import faiss

    (X, queries), found = split(case), []
    true = faiss.knn(queries, X, 10)[1]
    for centers in all_centers:
        lists, probed = faiss.knn(X, centers, 1)[1][:, 0], faiss.knn(queries, centers, len(centers))[1]
        ranks = np.take_along_axis(probed.argsort(axis=1), lists[true], axis=1)
        recalls = np.bincount(ranks.ravel(), minlength=len(centers)).cumsum() / ranks.size
        counts = np.bincount(lists, minlength=len(centers))[probed].mean(axis=0).cumsum()
        found.append(float(np.interp(RECALL, recalls, counts)))
    return found


def run(arena: Arena) -> None:
    names, grid = arena.contestants("fastkm-draft", "faiss"), {}
    for case in arena.cases([EMBEDDINGS["states"], EMBEDDINGS["sift"], embedding("words", 512, embeddings.words)]):
        centers = [arena.call(name, centers_of, name, case) for name in names]
        grid[case.name] = dict(zip(names, arena.call("faiss", scanned, case, centers), strict=True))
    report.grid_table("Vectors scanned", grid, "{:,.0f}".format)
    report.lead_verdict("vectors of faiss over draft's", report.leads(grid, "fastkm-draft"), each=1)
