"""The precision of the wide labeller's codes: 8 bits while that pays, and else 16."""

from fastkm.kernels.runtime.host import BYTE_DOT_LANES, HAS_VNNI
from fastkm.kernels.simd.memory import round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.wide.candidates import ACTIVE, CANDIDATES, DOUBTFUL, PAIRS, RESCORED
from fastkm.kernels.wide.groups import N_TERMS, STEP

from .layout import CACHED_CELLS, Layout

_LONG = 256
# Narrower rows save too little by 8 bits, which take three instructions without VNNI. Wider ones could overflow.
_COARSE_WIDTHS = range(9 if HAS_VNNI else _LONG, 1 << 15) if BYTE_DOT_LANES else ()
# The share of a 16-bit word's cost that 8 bits save for each word that they spare.
_SAVING = 1 if HAS_VNNI else 0.5
# Long rows repay the padding that starts each on a cache line.
_ALIGNED_WORDS = 160


def word_count(d: int, coarse: bool) -> int:
    return round_up(-(-d // (4 if coarse else 2)), STEP)


def code_width(d: int, coarse: bool) -> int:
    """Words from one encoded row to the next."""
    width = word_count(d, coarse) + N_TERMS
    width = round_up(width) if width > _ALIGNED_WORDS else width
    return width + LANES * (width % 256 == 0)  # Or the rows of a batch would fight over one cache set.


def starts_coarse(layout: Layout, k: int, keep: bool) -> bool:
    """A search tries nearby values of k, so these keep to one precision, and need not encode the rows again."""
    if layout.d not in _COARSE_WIDTHS or k <= 2 * layout.too_coarse_at:
        return False
    if k <= 2 * LANES and (codes := layout.codes) is not None:
        return codes.coarse
    # A few centres are scored about as fast as rows are read, so 8 bits only spare memory and reading it.
    is_bulky = layout.d >= _LONG or 4 * code_width(layout.d, coarse=False) * layout.n > layout.budget
    return k > LANES or (HAS_VNNI and keep and is_bulky and layout.X.size > CACHED_CELLS)


def coarse_loss(layout: Layout, counts: list[int], group_size: int, loses_codes: bool) -> float:
    """How many cycles 16 bits would have saved on some work in 8. With `loses_codes`, theirs could not be kept."""
    d, n_panels = layout.d, group_size / LANES
    fetch = 30 + 0.3 * d * layout.X.itemsize
    doubts = counts[RESCORED] * n_panels * (d / 4 + 12) + counts[DOUBTFUL] * (fetch + 50)
    doubts += counts[CANDIDATES] * (d / 10 + 3)
    spared = counts[PAIRS] * n_panels * (word_count(d, False) - word_count(d, True))
    return 0.9 * doubts - _SAVING * spared - counts[ACTIVE] * fetch * loses_codes
