"""Drawing rows with unequal probabilities."""

import numpy as np

from fastkm.kernels.runtime.jit import int64, kernel
from fastkm.kernels.simd.memory import at, put


@kernel
def draw_rows(
    sample_weight: np.ndarray,  # in [row]; empty means ones.
    costs: np.ndarray,  # in [row]: the weighted squared distances.
    labels: np.ndarray,  # in [row]
    cost_per_draw: float,
    weight_per_draw: np.ndarray,  # in [cluster]
    uniforms: np.ndarray,  # in: numbers in [0, 1), used over and over.
    rows: np.ndarray,  # out [draw]: ascending, and never more than it has room for.
    probabilities: np.ndarray,  # out [draw]
) -> int:
    """Draw each row with the probability cost / cost_per_draw + weight / weight_per_draw, and count the draws.

    A row whose probability reaches 1 is taken for certain. The others give one draw for each unit of their
    running total, which covers sorted rows evenly. Such a row can be drawn twice, at the border of two units.
    """
    count, unit, running, target = int64(0), int64(0), 0.0, at(uniforms, 0)
    for i in range(len(costs)):
        weight = at(sample_weight, i) if len(sample_weight) else 1.0
        if weight > 0:
            probability = at(costs, i) / cost_per_draw + weight / at(weight_per_draw, at(labels, i))
            if probability < 1:
                running += probability
            elif count < len(rows):
                put(rows, count, i)
                put(probabilities, count, 1.0)
                count += 1
            while running > target and count < len(rows):
                put(rows, count, i)
                put(probabilities, count, probability)
                count, unit = count + 1, unit + 1
                target = unit + at(uniforms, unit % len(uniforms))
    return count
