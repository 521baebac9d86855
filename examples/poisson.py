"""A new objective: k-means for counts, under the Poisson deviance (Banerjee et al., 2005)."""

import math

import numpy as np

import fastkm
from fastkm.objectives.plain import PlainObjective
from fastkm.objectives.registry import METRICS


class Poisson(PlainObjective):
    """The best centre is still the mean, as for every Bregman divergence, so only the distance is new."""

    metric = "poisson"
    may_rescale = takes_root = False

    @staticmethod
    def distance(row, center, feature_weights):
        total = 0.0
        for j in range(len(row)):
            x, mean = row[j], max(center[j], 1e-9)
            total += feature_weights[j] * (mean - x + (x * math.log(x / mean) if x > 0 else 0.0))
        return max(total, 0.0)


METRICS["poisson"] = Poisson()

if __name__ == "__main__":
    rates = np.repeat([[0.2, 1], [4, 0.1], [300, 300]], 500, axis=0)
    counts = np.random.default_rng(0).poisson(rates)
    for metric in "euclidean", "poisson":
        model = fastkm.kmeans(counts, 3, metric=metric, random_state=0)
        print(metric, sorted(model.centers.round(1).tolist()))
