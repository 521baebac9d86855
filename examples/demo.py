"""Three short uses of fastkm: feature weights, a small table, and a photograph's colours."""

import csv
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris, load_sample_image

from fastkm import KMeans
from fastkm.metrics import accuracy


def iris() -> None:
    print("Iris: weights that follow each feature's spread separate the species better")
    X, species = load_iris(return_X_y=True)
    for weights in (None, "cv"):
        model = KMeans(3, feature_weights=weights, n_init=50, random_state=0).fit(X)
        correct = round(accuracy(species, model.labels_) * len(X))
        print(f"  feature_weights={weights!r:5} RSS {model.inertia_:.4f}, {correct} of {len(X)} flowers correct")


def football() -> None:
    print("Asian football: three tiers from the ranks at three tournaments")
    with open(Path(__file__).with_name("football.csv"), encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    teams, ranks = np.array([row[0] for row in rows]), np.array([row[1:] for row in rows], float)
    model = KMeans(3, scale="minmax", n_init=50, random_state=0).fit(ranks)
    for tier, cluster in enumerate(np.argsort(model.cluster_centers_.sum(axis=1)), 1):
        print(f"  tier {tier}: {', '.join(teams[model.labels_ == cluster])}")


def photograph() -> None:
    pixels = load_sample_image("china.jpg").reshape(-1, 3)
    print(f"A photograph: {len(pixels):,} pixels reduced to 64 colours")
    estimator = KMeans(64, random_state=0)
    estimator.fit(pixels)  # The first call may have kernels to compile.
    start = time.perf_counter()
    estimator.fit(pixels)
    seconds = time.perf_counter() - start
    error = np.sqrt(estimator.inertia_ / pixels.size)
    print(f"  {seconds:.2f} s; a colour channel is off by {error:.1f} of 255 (root mean square)")


if __name__ == "__main__":
    for example in (iris, football, photograph):
        example()
        print()
