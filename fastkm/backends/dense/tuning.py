"""The constants of the dense labellers that change only speed, each under the race that sets it.

Work is counted in units of about one CPU cycle, as `pool_for` takes it. Labels never depend on these values.
"""

import math

from fastkm.kernels.runtime.host import BYTE_DOT_LANES, HAS_VNNI

# Which labeller runs. Races: sweep and small.

#: Bounding boxes stop separating centres as the dimension grows.
BOX_WIDTH = 4
#: With one more feature, boxes need a scan of this much work a row, and so many rows for each centre.
WIDER_BOXES_PAY, ROWS_PER_CENTER_FOR_BOXES = 80, 32
#: The work of scanning a row above which sorting the rows repays itself in a few iterations, and in one.
SORT_PAYS, SORT_PAYS_AT_ONCE = 8, 120
#: A scan of this much work is over before a cleverer labeller has been set up.
TINY_WORK = 100_000
#: The work for a row that Yinyang's bounds and codes cost beside scoring: in each of many calls, and in a single one.
YINYANG_OVERHEAD, YINYANG_OVERHEAD_AT_ONCE = 115, 220
#: On rows of up to this width, ranking by groups is slow beside scoring, so they need this much work a row to pay.
SHORT_ROW, YINYANG_OVERHEAD_ON_SHORT_ROWS = 16, 400
#: Wider rows are not worth transposing into float32 tiles.
MAX_TILE_WIDTH = 64
#: Rows of up to this many values in all stay in the cache from one pass to the next.
CACHED_CELLS = 4_000_000
#: A first call tries the least precise codes on this share of the rows.
TRIAL_SHARE = 1 / 16

# 8-bit codes. Races: same_work, predict and sweep.

#: From this width on, a row's codes take longer to read than to score against a few centres.
LONG_ROW = 256
#: Narrower rows save too little by 8 bits, and wider ones could overflow the sums.
BYTE_WIDTHS = range(9 if HAS_VNNI else LONG_ROW, 1 << 15) if BYTE_DOT_LANES else range(0)
#: In a scan without bounds, 8 bits beat 16-bit fixed point from about this many centres, and more on short rows.
#: Without VNNI they gain less than a fifth, however many there are.
BYTES_PAY_CLUSTERS = 180 if HAS_VNNI else math.inf
#: The share of a 16-bit word's cost that 8 bits save for each word that they spare.
BYTE_SAVING = 1 if HAS_VNNI else 0.7
#: The work of encoding one value.
ENCODING_WORK = 2
#: Rows of more words repay the padding that starts each on a cache line.
ALIGNED_WORDS = 160

# Yinyang's groups and blocks. Race: same_work.

#: A group should hold enough words to repay its bookkeeping: with bounds, and in a plain scan.
LEAST_GROUP_WORDS, LEAST_GROUP_WORDS_IN_A_SCAN = 256, 1024
MOST_GROUPS, GROUPS_PER_WORD = 128, 10
#: Bounds for this many groups are worth more than kept codes.
GROUPS_BEFORE_CODES = 8
#: Rows for each centre that repay putting nearby centres in one group. A scan gains too: it rescores fewer groups.
GROUPING_PAYS, GROUPING_PAYS_IN_A_SCAN, LEAST_GROUPED_ROWS = 32, 512, 5000
#: The codes of a block of rows should stay in the cache.
BLOCK_BYTES = 1 << 19

# Principal axes. Race: predict, on the embeddings.

#: Wider rows could overflow the sums.
LEAST_PROJECTED_CLUSTERS, PROJECTED_WIDTHS = 512, range(48, 1 << 15)
#: The scan must cost this many times what finding the axes does, which may be in vain.
AXES_PAY = 20
#: The axes come from this many centres, and are tried on this many rows.
FITTED_CENTERS, TRIAL_ROWS = 2048, 128
#: The numbers of axes to choose from, as shares of the features. Many axes leave few levels for each.
AXIS_SHARES, MOST_AXES = (1 / 8, 1 / 4, 1 / 3), 256
#: The trial allows this much for rounding to 8 bits, as a share of a row's norm.
TRIAL_ROUNDING = 0.025
#: Projections are used if they promise to cost at most this share of a plain scan.
MOST_PROJECTED_COST = 0.75
#: Finding the survivors costs as much as this many more words for each centre.
FILTER_WORDS = 7
#: A survivor costs as much as this many centres in an 8-bit scan, and a centre that is rechecked as much as this many.
SURVIVOR_COST, RECHECK_COST = 5, 10
