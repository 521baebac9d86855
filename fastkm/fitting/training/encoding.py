"""The trainer's sample: rows as 8-bit or 16-bit levels, a quarter or half the size of float32."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.backends.dense.points import DensePoints, DenseSource
from fastkm.backends.dense.screen import code_width, word_count
from fastkm.fitting.sampling import Sampler, draw_by_cost
from fastkm.kernels.dense.frame import ROUNDOFF
from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.kernels.training.codebook import EncodedRows
from fastkm.kernels.wide.groups import NORM, SCALE
from fastkm.kernels.wide.row_codes import encode_listed

# Sparse rows are made dense about this many values at a time.
_EXPANDED_CELLS = 1 << 20
# A vector load may run past the end of the last row.
_SPARE_ROWS = 2


class EncodedSample(NamedTuple):
    rows: EncodedRows
    #: Where each row is in the data.
    indices: np.ndarray
    d: int
    #: Whether levels have 8 bits, not 16.
    in_bytes: bool
    #: The RSS that encoding and float32 scores alone could account for, in the frame and in `rows.weights`.
    noise: float

    @property
    def n(self) -> int:
        return len(self.indices)

    @property
    def n_words(self) -> int:
        return word_count(self.d, self.in_bytes)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The places and new weights of about `size` rows, with the frame's origin as the rough centre."""
        weights = self.rows.weights.astype(np.float64)
        return draw_by_cost(weights, weights * self.rows.words[: self.n, self.n_words + NORM], size, rng)[:2]

    def values(self, indices: np.ndarray) -> np.ndarray:
        """Some rows in the frame."""
        words = self.rows.words[indices]
        return words.view(np.int8 if self.in_bytes else np.int16)[:, : self.d] * words[:, self.n_words + SCALE, None]


def encode_sample(points: Points, sampler: Sampler, frame: np.ndarray, in_bytes: bool) -> EncodedSample:
    """The sampler's rows. Each block encodes its own, so only the levels travel."""
    job = functools.partial(_encode_block, sampler, frame, in_bytes)
    parts, indices, weights, noises = map(list, zip(*points.map_blocks(job), strict=True))
    all_weights = np.concatenate(weights)
    if len(parts) == 1 and isinstance(points, LocalPoints):
        words = parts[0]
    else:
        words, end = _new_words(len(all_weights), parts[0].shape[1]), len(all_weights)
        while parts:  # Each part is freed as soon as it is copied.
            part = parts.pop()[:-_SPARE_ROWS]
            words[end - len(part) : end], end = part, end - len(part)
    heaviest = all_weights.max()
    rows = EncodedRows(words, (all_weights / heaviest).astype(np.float32))
    return EncodedSample(rows, np.concatenate(indices), points.space.d, in_bytes, sum(noises) / heaviest)


def _new_words(n_rows: int, width: int) -> np.ndarray:
    return aligned((n_rows + _SPARE_ROWS, width), np.float32, np.empty)


def _encode_block(
    sampler: Sampler, frame: np.ndarray, in_bytes: bool, points: LocalPoints, first_row: int, labels: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    indices, weights, _ = sampler(points, first_row, labels)
    d, frame = points.space.d, frame.copy()  # What came over a network may be read-only.
    words, errors = _new_words(len(indices), code_width(d, in_bytes)), np.empty(len(indices))
    if isinstance(points, DensePoints):
        _encode(points, indices, frame, in_bytes, words, errors)
    else:
        for first in range(0, len(indices), step := 1 + _EXPANDED_CELLS // d):
            part = slice(first, first + step)
            dense = DensePoints(DenseSource(points.rows(indices[part]).toarray()), points.space, "auto")
            _encode(dense, np.arange(dense.n), frame, in_bytes, words[part], errors[part])
    noise = np.square(errors) + ROUNDOFF * words[: len(indices), word_count(d, in_bytes) + NORM]
    return words, indices + first_row, weights, float(np.einsum("i,i", weights, noise))


def _encode(
    points: DensePoints, indices: np.ndarray, frame: np.ndarray, in_bytes: bool, words: np.ndarray, errors: np.ndarray
) -> None:
    d = points.space.d
    pool = pool_for(work := len(indices) * (d + 50))
    scratch = apart(int(pool[SIZE]), (1, round_up(d)), np.float32)
    for first, end in spans(len(indices), work, pool):
        encode_listed(
            pool, points.layout.rows, indices[first:end], frame, in_bytes, word_count(d, in_bytes), scratch,
            words[first:end], errors[first:end],
        )  # fmt: skip
