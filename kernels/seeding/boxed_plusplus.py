"""Greedy k-means++ on sorted tiles: a trial meets only the tiles whose boxes are near enough to gain from it.

That leaves so little work for a round that one thread does it.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.narrow.tiles import BUNDLE, HIGH, LOW, TILE
from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import largest, total
from fastkm.kernels.simd.memory import at, load, store
from fastkm.kernels.simd.vector import minimum, zeros

from .plusplus import passing


class Costs(NamedTuple):
    """`sums` and `worst` have an item for each box: the tiles', and then the bundles'."""

    nearest: np.ndarray  # [place]: the squared distance to the nearest seed.
    weights: np.ndarray  # [place]
    sums: np.ndarray  # Of weight times `nearest`.
    worst: np.ndarray  # The largest `nearest`.


@helper
def _may_gain(tiles: np.ndarray, place: int, boxes: np.ndarray, b: int, worst: np.ndarray) -> bool:
    squares = np.float32(0)
    for f in range(tiles.shape[1]):
        value = at(tiles, (place // TILE, f, place % TILE))
        gap = max(max(at(boxes, (b, LOW, f)) - value, value - at(boxes, (b, HIGH, f))), np.float32(0))
        squares += gap * gap
    return not squares > at(worst, b)


@subroutine
def _gain(tiles: np.ndarray, boxes: np.ndarray, costs: Costs, place: int, keep: bool) -> float:
    """How far the cost falls with a seed at `place`. If `keep`, it stays one."""
    nearest, weights, sums, worst = costs
    n_tiles, gain = len(tiles), 0.0
    for b in range(n_tiles, len(boxes)):
        if not _may_gain(tiles, place, boxes, b, worst):
            continue
        cost, farthest = 0.0, np.float32(0)
        for t in range((b - n_tiles) * BUNDLE, min(n_tiles, (b - n_tiles + 1) * BUNDLE)):
            if _may_gain(tiles, place, boxes, t, worst):
                squares = zeros(tiles, TILE)
                for f in range(tiles.shape[1]):
                    difference = load(tiles, (t, f, 0), TILE) - at(tiles, (place // TILE, f, place % TILE))
                    squares += difference * difference  # Not fused, so that every CPU draws the same rows.
                squares = minimum(squares, load(nearest, t * TILE, TILE))
                lower = total(squares * load(weights, t * TILE, TILE))
                gain += at(sums, t) - lower
                if keep:
                    store(nearest, t * TILE, squares)
                    sums[t], worst[t] = lower, largest(squares)
            cost, farthest = cost + at(sums, t), max(farthest, at(worst, t))
        sums[b], worst[b] = cost, farthest
    return gain


@kernel
def boxed_rounds(
    tiles: np.ndarray,
    boxes: np.ndarray,
    costs: Costs,
    draws: np.ndarray,
    scratch: np.ndarray,
    chosen: np.ndarray,
    first: int,
    end: int,
) -> None:
    """Fill chosen[first:end] with places in the tiles. chosen[0] is given, and draws[round - 1] make each other."""
    nearest, weights, sums, _ = costs
    n_tiles = len(tiles)
    for step in range(first, end):
        cost, best = 0.0, -np.inf
        for b in range(n_tiles, len(boxes)):
            cost += at(sums, b)
        for trial in range(draws.shape[1] if step else 0):
            b, target = passing(sums, n_tiles, len(boxes), cost * at(draws, (step - 1, trial)))
            t, target = passing(sums, (b - n_tiles) * BUNDLE, min(n_tiles, (b - n_tiles + 1) * BUNDLE), target)
            for lane in range(TILE):
                scratch[lane] = at(nearest, t * TILE + lane) * at(weights, t * TILE + lane)
            place = t * TILE + passing(scratch, int64(0), int64(TILE), target)[0]
            gain = _gain(tiles, boxes, costs, place, np.bool_(False))
            if gain > best:
                best, chosen[step] = gain, place
        _gain(tiles, boxes, costs, at(chosen, step), np.bool_(True))
