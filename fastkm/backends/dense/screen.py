"""The precision of the wide labeller's scalar quantisation: 8 bits while that pays, and else 16."""

from fastkm.kernels.runtime.host import HAS_VNNI
from fastkm.kernels.simd.dots import SUMS_IN_16_BITS
from fastkm.kernels.simd.memory import round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.wide.candidates import ACTIVE, CANDIDATES, DOUBTFUL, PAIRS, RESCORED
from fastkm.kernels.wide.groups import N_TERMS, STEP
from fastkm.kernels.wide.runs import FIRST_START, RUN_WORDS

from . import tuning
from .layout import Layout


def word_count(d: int, in_bytes: bool) -> int:
    return round_up(-(-d // (4 if in_bytes else 2)), STEP)


def code_width(d: int, in_bytes: bool) -> int:
    """Words from one encoded row to the next: whole steps, as `encode` writes them."""
    n_words = word_count(d, in_bytes)
    n_starts = -(-n_words // RUN_WORDS) * (in_bytes and SUMS_IN_16_BITS)
    width = n_words + round_up(max(N_TERMS, FIRST_START + n_starts), STEP)
    width = round_up(width) if width > tuning.ALIGNED_WORDS else width
    return width + LANES * (width % 256 == 0)  # Or the rows of a batch would fight over one cache set.


def starts_in_bytes(layout: Layout, k: int, keep: bool) -> bool:
    """A search tries nearby values of k, so these keep to one precision, and need not encode the rows again."""
    if layout.d not in tuning.BYTE_WIDTHS or k <= 2 * layout.bytes_failed_at:
        return False
    if k <= 2 * LANES and (codes := layout.codes) is not None:
        return codes.in_bytes
    # A few centres are scored about as fast as rows are read, so 8 bits only spare memory and reading it.
    is_bulky = layout.d >= tuning.LONG_ROW or 4 * code_width(layout.d, in_bytes=False) * layout.n > layout.budget
    return k > LANES or (HAS_VNNI and keep and is_bulky and layout.X.size > tuning.CACHED_CELLS)


def _fetch_work(layout: Layout) -> float:
    return 30 + 0.3 * layout.d * layout.X.itemsize


def recheck_work(layout: Layout, n_rows: int, n_candidates: int) -> float:
    """Of fetching some rows, and measuring their candidates in float32."""
    return n_rows * (_fetch_work(layout) + 50) + n_candidates * (layout.d / 10 + 3)


def loss_of_bytes(layout: Layout, counts: list[int], group_size: int, loses_codes: bool) -> float:
    """How much work 16 bits would have saved on what was counted in 8. With `loses_codes`, theirs could not be kept."""
    d, n_panels = layout.d, group_size / LANES
    doubts = counts[RESCORED] * n_panels * (d / 4 + 12) + recheck_work(layout, counts[DOUBTFUL], counts[CANDIDATES])
    spared = counts[PAIRS] * n_panels * (word_count(d, False) - word_count(d, True))
    return 0.9 * doubts - tuning.BYTE_SAVING * spared - counts[ACTIVE] * _fetch_work(layout) * loses_codes
