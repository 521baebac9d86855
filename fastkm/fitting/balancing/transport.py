"""The least costly way to share some rows among their routes, within limits on the clusters' sizes."""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.balancing import transport
from fastkm.kernels.balancing.heaps import Heaps
from fastkm.kernels.threads.limits import WORK_PER_CALL

from .sizes import TOLERANCE, SizeLimits


class Routes(NamedTuple):
    """Pairs of a row and a cluster that it may go to. Those of one row lie side by side."""

    rows: np.ndarray
    clusters: np.ndarray
    #: The squared distances.
    costs: np.ndarray

    def take(self, places: np.ndarray) -> "Routes":
        return Routes(*(part[places] for part in self))

    def joined(self, other: "Routes") -> "Routes":
        """Both sets, without repeats."""
        both = Routes(*map(np.concatenate, zip(self, other, strict=True)))
        keys = both.rows << 32 | both.clusters
        order = np.argsort(keys, kind="stable")  # It is quick on keys that are nearly in order.
        return both.take(order[np.diff(keys[order], prepend=-1) > 0])


NO_ROUTES = Routes(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0))


class Solution(NamedTuple):
    #: Positive only for a cluster at its upper limit, and negative only at its lower one.
    prices: np.ndarray
    #: The weight that no route lets go where the limits want it, and whether each cluster is cut off with it.
    excess: float
    is_stuck: np.ndarray
    n_moved: int
    #: The duality gap of the labels and prices that it started from: at most this much was left to gain.
    gap: float


class Transport:
    """The problem on fixed routes. It can be solved again after `routes.costs` have changed in place."""

    def __init__(self, routes: Routes, labels: np.ndarray, weights: np.ndarray | None, limits: SizeLimits) -> None:
        """`labels` and `weights` are those of all rows. A row without routes keeps its label."""
        k, firsts = len(limits.lows), np.flatnonzero(np.diff(routes.rows, prepend=-1))
        self.routes, self.rows, self._limits = routes, routes.rows[firsts], limits
        #: For each of `rows`, the cluster that has most of it.
        self.labels = labels[self.rows]
        self._supplies = np.ones(len(firsts)) if weights is None else weights[self.rows]
        sizes = np.bincount(labels, weights, k).astype(np.float64)
        self._other_sizes = sizes - np.bincount(self.labels, self._supplies, k)
        self._tolerance = TOLERANCE * sizes.sum() / k

        counts = np.diff(firsts, append=len(routes.rows))
        firsts, counts = np.repeat(firsts, counts), np.repeat(counts, counts)
        ends, self._flows = firsts + counts, np.empty(len(firsts))
        self._linked = transport.Routes(firsts, ends, *routes[1:], self._flows, np.cumsum(counts) - ends)
        self._graph = _empty_graph(k, int(counts.sum()))
        transport.build_graph(self._linked, self._graph, np.full((2, k), -1), np.empty(len(firsts), np.int64))
        n_steps = int(self._graph.first_arcs[-1]) + 2 * k + 2
        parents, entries, reached = np.empty((3, k + 2), np.int64)
        self._search = transport.Search(np.full(k + 1, np.inf), parents, entries, reached, _empty_heaps(1, n_steps))
        self._paths_per_call = 1 + WORK_PER_CALL // (4 * n_steps)

    def solve(self, prices: np.ndarray) -> Solution:
        """The nearer that `prices` are to the result's, the sooner it ends."""
        k, (lows, highs), source = len(prices), self._limits, 0
        nodes = transport.Nodes(
            np.append(prices, 0), np.empty(k + 1), np.empty(k), lows, highs, np.zeros(k + 1, np.int8)
        )
        state = self._linked, self._graph, nodes
        self._graph.is_queued.fill(0)
        gap = transport.start_flows(*state, self._supplies, self.labels, self._other_sizes)
        while source <= k:
            source = transport.send_excesses(*state, self._search, self._tolerance, source, self._paths_per_call)
        prices = nodes.prices[:k] - nodes.prices[k]
        prices[np.where(prices < 0, nodes.quotas > lows, nodes.quotas < highs)] = 0  # They are 0 but for rounding.
        excess, is_stuck = float(nodes.excesses.clip(min=0).sum()), nodes.is_stuck[:k] > 0
        excess *= excess > 4 * k * self._tolerance and not is_stuck.all()
        return Solution(prices, excess, is_stuck, transport.label_by_flows(self._linked, self.labels), gap)

    def splits(self) -> tuple[Routes, np.ndarray]:
        """The routes of the rows that are split between clusters, and their flows. Only weighted rows ever are."""
        used = np.flatnonzero(self._flows)
        is_repeat = np.diff(self.routes.rows[used], prepend=-1, append=-1) == 0
        split = used[is_repeat[1:] | is_repeat[:-1]]
        return self.routes.take(split), self._flows[split]


def _empty_heaps(count: int, n_slots: int) -> Heaps:
    starts, sizes = np.zeros((2, count + 1), np.int64)
    return Heaps(starts, sizes, np.empty(n_slots + 1), np.empty(n_slots + 1, np.int64))


def _empty_graph(k: int, n_moves: int) -> transport.Graph:
    n_arcs = min(n_moves, k * k)
    arcs, is_queued = np.empty(n_moves, np.int32), np.zeros(n_moves, np.int8)
    first_arcs, heads = np.zeros(k + 1, np.int64), np.empty(n_arcs, np.int32)
    return transport.Graph(first_arcs, heads, np.empty(n_arcs), _empty_heaps(n_arcs, n_moves), arcs, is_queued)
