"""Greedy k-means++ on dense rows, in the quickest arithmetic that tells them apart: 7 bits, float32 or float64."""

import numpy as np

from fastkm.kernels.narrow.tiles import TILE
from fastkm.kernels.seeding import boxed_plusplus, coded_tiles, plusplus
from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE

from .layout import Layout
from .tuning import BOX_WIDTH

# Narrower rows gain little from 7 bits, and wider ones could overflow the sums.
_CODED_WIDTHS = range(16, 1 << 15)
# Rows times centres times features, below which float32 is quick enough.
_LEAST_CODED_WORK = 50_000_000
# The seeds' cost must be this many times the rows' squared error of coding.
_CODED_MARGIN = 30
# Rows times centres, from which sorting narrow rows pays.
_LEAST_BOXED_WORK = 20_000_000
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
    if layout.d <= BOX_WIDTH and layout.n * len(draws) >= _LEAST_BOXED_WORK:
        tiles, (chosen, mean_cost) = layout.sorted_tiles.tiles, _boxed_rounds(layout, shares, first, draws)
    else:
        tiles = layout.tiled.tiles
        chosen, mean_cost = _rounds(tiles, False, shares, first, draws)
    if _FLOAT32_RESOLUTION**2 * float(np.square(tiles[:, :, 0]).sum()) / len(tiles) < mean_cost < np.inf:
        return chosen
    tiles = layout.fill(layout.new_tiles(layout.n, np.float64), layout.rows).tiles
    return _rounds(tiles, False, shares, first, draws)[0]


def _coded_tiles(layout: Layout) -> np.ndarray:
    pool, n_words = pool_for(layout.n * layout.d), -(-layout.d // 4)
    tiles = aligned((-(-layout.n // TILE), n_words + coded_tiles.N_TERMS, TILE), np.float32, np.empty)
    scratch = apart(int(pool[SIZE]), (2, round_up(layout.d)), np.float32)
    coded_tiles.fill_coded_tiles(pool, layout.rows, layout.frame, scratch, tiles)
    return tiles


def _boxed_rounds(layout: Layout, shares: np.ndarray, first: int, draws: np.ndarray) -> tuple[np.ndarray, float]:
    """As `_rounds`, on sorted tiles."""
    (tiles, order, boxes), (k, n_trials) = layout.sorted_tiles, draws.shape
    costs = boxed_plusplus.Costs(
        nearest=np.full(len(shares), np.inf, np.float32),
        weights=np.pad(shares[order], (0, len(shares) - layout.n)).astype(np.float32),
        sums=np.zeros(len(boxes)),
        worst=np.full(len(boxes), np.inf, np.float32),
    )
    chosen = np.full(k, np.argmax(order == first))
    for span in spans(k, k * n_trials * (3000 + layout.n / 25), pool_for(0)):
        boxed_plusplus.boxed_rounds(tiles, boxes, costs, draws, np.empty(TILE), chosen, *span)
    return order[chosen].astype(np.intp), float(costs.sums[len(tiles) :].sum())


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
    pool = pool_for(8 * round_work)
    for span in spans(k, k * round_work, pool):
        plusplus.greedy_rounds(pool, tiles, quantised, weights, draws, trials, *span)
    return trials.rows[np.arange(k), trials.winners], float(trials.costs[(k - 1) & 1, trials.winners[-1]].sum())
