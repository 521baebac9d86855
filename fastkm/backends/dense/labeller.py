"""What every labeller offers."""

from typing import Protocol

import numpy as np

from fastkm.kernels.simd.memory import round_up

from . import tuning


class Labeller(Protocol):
    #: Padded with -1 to a multiple of LANES or more. A call of `label` may put another array in its place.
    labels: np.ndarray

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        """Bring `labels` up to date. False if some row had no finite distance.

        `previous` are the centres of the last call. At the first, any will do.
        """

    def release_buffers(self) -> None:
        """Free what only speeds up the next call."""


def with_trial(spans: list[tuple[int, int]], n_threads: int) -> list[tuple[int, int]]:
    """The same blocks, but with a short first span, which shows whether the codes are precise enough."""
    (_, end), *others = spans
    trial = round_up(int(spans[-1][1] * tuning.TRIAL_SHARE), n_threads)
    return [(0, trial), (trial, end), *others] if 0 < trial < end else spans
