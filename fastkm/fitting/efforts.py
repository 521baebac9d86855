"""What each `effort` does at each step of a fit. All of these numbers change results."""

import sys
from typing import NamedTuple


class Search(NamedTuple):
    """The budget of the search for a lower optimum, in rough CPU cycles."""

    #: Breathing may cost as much as this many plain iterations over all rows, plus cycles for each cluster.
    iterations: int
    cycles_per_cluster: float
    #: Sweeps of split-and-merge rounds that may fail in a row.
    patience: int
    swaps_per_cluster: int
    swap_cycles_per_cluster: float
    most_swap_cycles: float


class Hartigan(NamedTuple):
    """The budget of Hartigan's moves on sparse rows."""

    cycles: float
    fewest_passes: int
    most_passes: int


class Training(NamedTuple):
    """The work of the mini-batch trainer."""

    #: With fewer clusters, or fewer rows for each, the other route ends lower or sooner.
    least_clusters: int
    least_rows_per_cluster: int
    #: Its sample has up to this many rows for each cluster, or `least_rows` if that is more.
    rows_per_cluster: int
    least_rows: int
    #: The centres that a row is scored against, besides those that it remembers. A multiple of 16.
    neighbours: int
    #: Passes once all centres exist: so many for each doubling of k beyond 64, and at least the second number.
    passes_per_doubling: float
    least_passes: int
    #: Gains and costs count by this power of a cluster's size. Clusters of like sizes make a quicker vector index.
    evenness: float = 0
    #: Passes go on until this many batches have been in passes that gained next to nothing,
    patience: int = 0
    #: or, if this is set, until one moves the centres by at most `tol`.
    stops_by_tol: bool = False
    least_batch: int = 1024
    #: All passes together take at most this many rows.
    most_rows: int = sys.maxsize


class Sweep(NamedTuple):
    """The work of `choose_k`."""

    #: Times that each fit is handed on to its neighbours in k.
    passes: int
    #: How many times as large the sample is on narrow rows, on cheap rows, and on the others.
    sample_factors: tuple[int, int, int]


class Balancing(NamedTuple):
    """The work of a fit with limits on the clusters' sizes."""

    #: Runs on the sample: from different starts, and then from moves of a centre.
    n_starts: int
    n_moves: int
    #: The sample has this many rows for each cluster.
    rows_per_cluster: int
    #: The trainer makes at least so many passes, since its prices need them.
    least_passes: int
    #: Iterations on all rows end once one gains less than this share of the RSS.
    least_gain: float


class Effort(NamedTuple):
    #: The sample has this many rows for each cluster, and on narrow rows about this many cells.
    sample_rows_per_cluster: int
    sample_cells: int
    #: Seeding looks at this many of its rows for each cluster, and at least at the second number.
    seeding_rows_per_cluster: int
    least_seeding_rows: int
    #: Lloyd iterations on the sample. None leaves it to the stopping rules.
    sample_iterations: int | None
    #: After training, an iteration on all rows is made only if it is sure to gain this share of the RSS.
    least_update: float
    search: Search | None
    hartigan: Hartigan | None
    training: Training | None
    sweep: Sweep
    balancing: Balancing
    #: Float64 copies of the centres at the peak. A search holds several runs at once.
    center_copies: int
    #: Whether to use every move on every restart, and not only those likeliest to pay.
    is_thorough: bool = False
    #: Whether training and the last check may move a centre to another part of the data.
    relocates: bool = True
    #: Whether it trades some RSS for time: `least_update` then holds without training too.
    favours_speed: bool = False
    #: One column of up to this many rows is solved exactly, and a longer one on a weighted sample. 0 means never.
    most_sorted_rows: int = 0


EFFORTS = {
    "auto": Effort(
        sample_rows_per_cluster=128,
        sample_cells=1 << 18,
        seeding_rows_per_cluster=32,
        least_seeding_rows=16_384,
        sample_iterations=None,
        least_update=1e-3,
        search=Search(
            iterations=12,
            cycles_per_cluster=6e5,
            patience=2,
            swaps_per_cluster=5,
            swap_cycles_per_cluster=2.5e5,
            most_swap_cycles=6e7,
        ),
        hartigan=Hartigan(cycles=4e8, fewest_passes=4, most_passes=16),
        training=Training(
            least_clusters=64,
            least_rows_per_cluster=64,
            rows_per_cluster=1024,
            least_rows=1 << 16,
            neighbours=48,
            passes_per_doubling=3.3,
            least_passes=7,
        ),
        sweep=Sweep(3, (6, 2, 1)),
        balancing=Balancing(n_starts=2, n_moves=6, rows_per_cluster=64, least_passes=20, least_gain=2e-4),
        center_copies=24,
        most_sorted_rows=1 << 22,
    ),
    "draft": Effort(
        sample_rows_per_cluster=64,
        sample_cells=0,
        seeding_rows_per_cluster=8,
        least_seeding_rows=2048,
        sample_iterations=4,
        least_update=5e-3,
        search=None,
        hartigan=Hartigan(cycles=2e8, fewest_passes=3, most_passes=6),
        training=Training(
            least_clusters=32,
            least_rows_per_cluster=8,
            rows_per_cluster=256,
            least_rows=1 << 15,
            neighbours=32,
            passes_per_doubling=0.8,
            least_passes=3,
            evenness=0.7,
        ),
        sweep=Sweep(1, (1, 1, 1)),
        balancing=Balancing(n_starts=1, n_moves=0, rows_per_cluster=32, least_passes=6, least_gain=2e-3),
        center_copies=8,
        favours_speed=True,
    ),
    "plain": Effort(
        sample_rows_per_cluster=0,
        sample_cells=0,
        seeding_rows_per_cluster=32,
        least_seeding_rows=16_384,
        sample_iterations=0,
        least_update=0,
        search=None,
        hartigan=None,
        training=None,
        sweep=Sweep(1, (1, 1, 1)),
        balancing=Balancing(n_starts=1, n_moves=0, rows_per_cluster=64, least_passes=0, least_gain=0),
        center_copies=8,
    ),
    "best": Effort(
        sample_rows_per_cluster=1024,
        sample_cells=1 << 21,
        seeding_rows_per_cluster=32,
        least_seeding_rows=16_384,
        sample_iterations=None,
        least_update=1e-6,
        search=Search(
            iterations=600,
            cycles_per_cluster=6e7,
            patience=25,
            swaps_per_cluster=600,
            swap_cycles_per_cluster=1e8,
            most_swap_cycles=4e9,
        ),
        hartigan=Hartigan(cycles=2e10, fewest_passes=24, most_passes=60),
        training=Training(
            least_clusters=64,
            least_rows_per_cluster=64,
            rows_per_cluster=8192,
            least_rows=1 << 19,
            neighbours=96,
            passes_per_doubling=25,
            least_passes=60,
        ),
        sweep=Sweep(6, (6, 6, 6)),
        balancing=Balancing(n_starts=20, n_moves=200, rows_per_cluster=512, least_passes=100, least_gain=1e-6),
        center_copies=24,
        is_thorough=True,
        most_sorted_rows=sys.maxsize,
    ),
}

#: `MiniBatchKMeans.fit`, before its own parameters are filled in.
MINI_BATCH = EFFORTS["draft"]._replace(
    seeding_rows_per_cluster=3,
    sample_iterations=None,
    search=EFFORTS["auto"].search,
    center_copies=24,
)

#: For the fits that other steps make on their own account, whatever effort the user chose.
SEARCHING, QUICK, LLOYD_ALONE = EFFORTS["auto"], EFFORTS["draft"], EFFORTS["plain"]._replace(relocates=False)


def effort_named(name: str, has_given_centers: bool) -> Effort:
    """From centres given as an array, "auto" does not search."""
    return EFFORTS["plain" if has_given_centers and name == "auto" else name]
