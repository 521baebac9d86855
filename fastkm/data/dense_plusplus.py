"""Greedy k-means++ on dense rows, in the quickest arithmetic that tells them apart: 7 bits, float32 or float64."""

import numpy as np

from ..assigners.layout import Layout
from ..kernels import coded_tiles, plusplus
from ..kernels.memory import aligned, apart, round_up
from ..kernels.tasks import SIZE
from ..kernels.threads import spans, team_for
from ..kernels.tiles import TILE

# Narrower rows gain little from 7 bits, and wider ones could overflow the sums.
_CODED_WIDTHS = range(32, 1 << 15)
# Rows times centres times features, below which float32 is quick enough.
_LEAST_CODED_WORK = 50_000_000
# The seeds' cost must be this many times the rows' squared error of coding.
_CODED_MARGIN = 30
# Once rows lie within this share of their norm from a seed, float32 no longer tells them apart.
_FLOAT32_RESOLUTION = 1e-5


def greedy_rows(layout: Layout, sample_weight: np.ndarray, first: int, draws: np.ndarray) -> np.ndarray:
    """As `LocalPoints.plusplus`."""
    shares = np.zeros(round_up(layout.n, TILE))
    shares[: layout.n] = sample_weight / sample_weight.sum() if len(sample_weight) else 1 / layout.n
    if layout.d in _CODED_WIDTHS and layout.n * len(draws) * layout.d >= _LEAST_CODED_WORK:
        tiles = _coded_tiles(layout)
        errors = tiles[:, coded_tiles.ERROR - coded_tiles.N_TERMS].astype(np.float64).ravel()
        if errors.max() < np.inf:
            chosen, mean_cost = _rounds(tiles, True, shares, first, draws)
            if _CODED_MARGIN * (shares * errors**2).sum() < mean_cost < np.inf:
                return chosen
    tiles = layout.tiled.tiles
    chosen, mean_cost = _rounds(tiles, False, shares, first, draws)
    if _FLOAT32_RESOLUTION**2 * float(np.square(tiles[:, :, 0]).sum()) / len(tiles) < mean_cost < np.inf:
        return chosen
    tiles = layout.fill(layout.new_tiles(layout.n, np.float64), layout.rows).tiles
    return _rounds(tiles, False, shares, first, draws)[0]


def _coded_tiles(layout: Layout) -> np.ndarray:
    team, n_words = team_for(layout.n * layout.d), -(-layout.d // 4)
    tiles = aligned((-(-layout.n // TILE), n_words + coded_tiles.N_TERMS, TILE), np.float32, np.empty)
    scratch = apart(int(team[SIZE]), (2, round_up(layout.d)), np.float32)
    coded_tiles.fill_coded_tiles(team, layout.rows, layout.frame, scratch, tiles)
    return tiles


def _rounds(
    tiles: np.ndarray, quantised: bool, shares: np.ndarray, first: int, draws: np.ndarray
) -> tuple[np.ndarray, float]:
    """The chosen rows, and the mean squared distance to the nearest of them."""
    (k, n_trials), (n_tiles, n_words, _), weights = draws.shape, tiles.shape, shares.astype(tiles.dtype)
    trials = plusplus.Trials(
        nearest=aligned((2, n_trials, len(weights)), tiles.dtype),
        costs=np.zeros((2, n_trials, round_up(n_tiles)), tiles.dtype),
        rows=np.full((k, n_trials), first),
        winners=np.zeros(k, np.int64),
        copies=np.empty((n_trials, n_words), tiles.dtype),
    )
    round_work = len(weights) * n_trials * (n_words + 2) / 8
    team = team_for(8 * round_work)
    for span in spans(k, k * round_work, team):
        plusplus.greedy_rounds(team, tiles, quantised, weights, draws, trials, *span)
    return trials.rows[np.arange(k), trials.winners], float(trials.costs[(k - 1) & 1, trials.winners[-1]].sum())
