"""The result of `choose_k`."""

from typing import Any

import numpy as np

from fastkm.core.display import format_table
from fastkm.kernels.threads.limits import limit_threads
from fastkm.metrics.labelled import row_count
from fastkm.metrics.scatter import variance_ratio
from fastkm.metrics.silhouettes import SampledSilhouette
from fastkm.models.model import Model
from fastkm.objectives.means import Objective
from fastkm.problem import Problem

from .ranking import Evidence
from .sweep import Fit

_SILHOUETTE_ROWS = 1000
_FORMATS = {
    "k": "d",
    "rss": ".7g",
    "reference_rss": ".4g",
    "calinski_harabasz": ".6g",
    "bic": ".7g",
    "silhouette": ".3f",
}
_VERDICTS = {
    "strong": ("Best k: {}. The evidence for separate clusters is strong.", "They are also separate at k ="),
    "weak": ("Suggested k: {}. The evidence is weak: the data is unlike noise, but no k stands out.", "Also try k ="),
    "none": ("Best k: {}. No k in this range shows evidence of clusters.", "To divide the rows anyway, try k ="),
}


class Choice:
    """The k worth trying, the evidence for them, and the fits. It prints as a table with a verdict.

    It refers to X, which must stay unchanged for `model` to be right.

    Attributes
    ----------
    best : int
        The first candidate. It is 1 exactly if the evidence is "none".
    candidates : list of int
        The k worth trying, best first: those with strong evidence, or else up to three small ones.
    evidence : {"strong", "weak", "none"}
        Whether the data has separate clusters, only differs from noise, or cannot be told from noise.
    table : numpy.recarray
        A record for each k: k, rss, reference_rss, calinski_harabasz, bic, silhouette.
    """

    def __init__(
        self, problem: Problem, fits: dict[int, Fit], table: np.recarray, candidates: list[int], evidence: Evidence
    ) -> None:
        self._problem, self._fits = problem, fits
        self.table, self.candidates, self.best, self.evidence = table, candidates, candidates[0], evidence

    @property
    def is_clear(self) -> bool:
        """False if the evidence is weak, so that `best` is only a suggestion."""
        return self.evidence != "weak"

    @property
    def verdict(self) -> str:
        """The result in plain words, with its doubt."""
        finding, advice = _VERDICTS[self.evidence]
        others = " or ".join(map(str, self.candidates[1:]))
        return finding.format(self.best) + (f" {advice} {others}." if others else "")

    def model(self, k: int | None = None) -> Model:
        """The fit behind the table's line for k, by default the best."""
        k = self.best if k is None else k
        if k != 1 and k not in self.table.k.tolist():
            raise ValueError(f"Expected a k of the table, from {self.table.k[0]} to {self.table.k[-1]}; got {k!r}.")
        with limit_threads(self._problem.options.n_threads):
            return self._problem.model(self._fits[k].run_on(self._problem.points))

    def plot(self, ax: Any = None) -> Any:
        """The RSS curve with its candidates. Returns the matplotlib axes."""
        from fastkm.plot import rss_curve

        return rss_curve(self, ax)

    def __repr__(self) -> str:
        notes = dict.fromkeys(self.candidates, "candidate") | {self.best: "best" if self.is_clear else "suggested"}
        lines = [
            [*("" if np.isnan(line[name]) else format(line[name], spec) for name, spec in _FORMATS.items()),
             notes.get(line["k"], "")]
            for line in self.table
        ]  # fmt: skip
        return format_table([*_FORMATS, ""], lines, left=[len(_FORMATS)]) + "\n" + self.verdict


def tabulate(problem: Problem, fits: dict[int, Fit], excesses: np.ndarray) -> np.recarray:
    """The table of `Choice`, with a record for each fit."""
    space, ks, chosen = problem.space, np.array(list(fits)), list(fits.values())
    mass, d = fits[1].cluster_weights[0], np.count_nonzero(space.weights)
    n = row_count(mass, problem.points.n_positive)
    within, total = np.array([_scatter(fit, space.objective) for fit in chosen]), _scatter(fits[1], space.objective)
    silhouette = SampledSilhouette(problem.points, chosen[-1].centers, _SILHOUETTE_ROWS, problem.rng)
    with np.errstate(all="ignore"):
        rss = space.inertia(np.array([fit.rss for fit in chosen]))
        # Round Gaussians of one variance, each row in its own cluster, as in X-means (Pelleg and Moore, 2000).
        entropy = np.array(
            [-np.nansum(fit.cluster_weights / mass * np.log(fit.cluster_weights / mass)) for fit in chosen]
        )
        log_variance = np.log(within / (mass * d)) + np.log(4) * space.exponent
        columns = [
            ks,
            rss,
            np.fmin.accumulate(
                np.where(within > 0, rss * (1 + mass * excesses / within), space.inertia(mass * excesses))
            ),
            np.where(ks > 1, variance_ratio(total - within, within, n, ks), np.nan),
            n * (2 * entropy + d * (np.log(2 * np.pi) + log_variance + 1)) + ks * (d + 1) * np.log(n),
            [silhouette(fit.centers) for fit in chosen],
        ]
    return np.rec.fromarrays(columns, names=list(_FORMATS))  # type: ignore[call-overload]


def _scatter(fit: Fit, objective: Objective) -> float:
    """The RSS about the clusters' means, which under some objectives are not their centres."""
    return float(fit.cluster_rss @ (1 + objective.mean_over_center(fit.cluster_rss, fit.cluster_weights))) / 2
