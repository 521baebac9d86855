"""A transportation problem, solved by successive shortest paths on the graph of clusters.

Each row supplies its weight, and has a few *routes*: clusters that it may go to, at a cost. A *move* takes weight
from one route of a row to another. An *arc* from one cluster to another holds all such moves in a heap, by the
cost that they add. Every row is always at a route of least cost plus price. Weight goes along the cheapest path
from a cluster that has too much to one that has too little, and prices rise so that this stays true.

Node k stands for the limits. An arc to it raises a cluster's quota, and one from it lowers that.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.memory import at, put

from .boundary import ROUNDING
from .heaps import Heaps, pop, push

# An item of an arc's heap is a move: the route that it leaves in the high bits, and the one that it enters.
_SHIFT, _LOW = 32, 0xFFFFFFFF
_FREE, _NEXT_TO_NOTHING = ROUNDING / 16, 1e-290


class Routes(NamedTuple):
    """Those of one row lie side by side."""

    firsts: np.ndarray  # [route]: the first route of the same row.
    ends: np.ndarray  # [route]: one past the last.
    clusters: np.ndarray  # [route]
    costs: np.ndarray  # [route]: for each unit of weight, without the price.
    flows: np.ndarray  # [route]: the weight that it has.
    moves: np.ndarray  # [route]: the number of its move to route r is this plus r.


class Graph(NamedTuple):
    first_arcs: np.ndarray  # [cluster + 1]
    heads: np.ndarray  # [arc]: the cluster that it leads to.
    least_costs: np.ndarray  # [arc]: of its cheapest move, or infinity.
    heaps: Heaps  # One for each arc.
    arcs: np.ndarray  # [move]
    is_queued: np.ndarray  # [move]: whether it is in its arc's heap.


class Nodes(NamedTuple):
    prices: np.ndarray  # [node]
    excesses: np.ndarray  # [node]: a cluster's weight less its quota; for node k, all quotas less all weight.
    quotas: np.ndarray  # [cluster]: within its limits, and at one of them unless its price is that of node k.
    lows: np.ndarray  # [cluster]
    highs: np.ndarray  # [cluster]
    is_stuck: np.ndarray  # [node]: whether an excess reaches it, and no path leads on to a lack.


class Search(NamedTuple):
    """Scratch space for Dijkstra's algorithm."""

    distances: np.ndarray  # [node]: infinity between searches.
    parents: np.ndarray  # [node]
    entries: np.ndarray  # [node]: the arc by which it was reached, unless that leads to or from node k.
    reached: np.ndarray  # [node]: a list.
    frontier: Heaps  # One, with a slot for each arc and two for each node.


@helper
def _queue_moves(routes: Routes, graph: Graph, r: int) -> None:
    """Offer the moves out of a route that has just been given weight."""
    for other in range(at(routes.firsts, r), at(routes.ends, r)):
        move = at(routes.moves, r) + other
        if other != r and not at(graph.is_queued, move):
            arc, cost = int64(at(graph.arcs, move)), at(routes.costs, other) - at(routes.costs, r)
            push(graph.heaps, arc, cost, r << _SHIFT | other)
            put(graph.is_queued, move, 1)
            put(graph.least_costs, arc, min(cost, at(graph.least_costs, arc)))


@helper
def _drop_moves(routes: Routes, graph: Graph, r: int) -> None:
    """A route has lost all its weight. Its moves stay in their heaps until they come to the top."""
    heaps = graph.heaps
    for other in range(at(routes.firsts, r), at(routes.ends, r)):
        if other != r:
            arc = int64(at(graph.arcs, at(routes.moves, r) + other))
            top = at(heaps.starts, arc)
            while at(heaps.sizes, arc) and not at(routes.flows, at(heaps.items, top) >> _SHIFT):
                item = at(heaps.items, top)
                put(graph.is_queued, at(routes.moves, item >> _SHIFT) + (item & _LOW), 0)
                pop(heaps, arc)
            put(graph.least_costs, arc, at(heaps.keys, top) if at(heaps.sizes, arc) else np.inf)


@kernel
def build_graph(
    routes: Routes,  # in
    graph: Graph,  # out: the arcs. `first_arcs` and the heaps' starts must be zeros.
    lasts: np.ndarray,  # scratch [2, cluster]: -1.
    earlier: np.ndarray,  # scratch [route]
) -> None:
    """Make an arc for each pair of clusters that share a row."""
    for r in range(len(earlier)):  # Link the routes of each cluster.
        put(earlier, r, at(lasts, (0, at(routes.clusters, r))))
        put(lasts, (0, at(routes.clusters, r)), r)
    n_arcs, starts = int64(0), graph.heaps.starts
    for c in range(lasts.shape[1]):
        r, first_arc = at(lasts, (0, c)), n_arcs
        while r >= 0:
            for other in range(at(routes.firsts, r), at(routes.ends, r)):
                head = at(routes.clusters, other)
                if other != r:
                    if at(lasts, (1, head)) < first_arc:
                        put(lasts, (1, head), n_arcs)
                        put(graph.heads, n_arcs, head)
                        n_arcs += 1
                    arc = at(lasts, (1, head))
                    put(graph.arcs, at(routes.moves, r) + other, arc)
                    put(starts, arc + 1, at(starts, arc + 1) + 1)
            r = at(earlier, r)
        put(graph.first_arcs, c + 1, n_arcs)
    for arc in range(n_arcs):
        put(starts, arc + 1, at(starts, arc + 1) + at(starts, arc))


@kernel
def start_flows(
    routes: Routes,  # in, and out: the flows.
    graph: Graph,  # in, and out: the heaps.
    nodes: Nodes,  # in: the prices and the limits; out: the rest.
    supplies: np.ndarray,  # in [row]
    labels: np.ndarray,  # in [row]: a row stays in this cluster on a tie.
    other_sizes: np.ndarray,  # in [cluster]: the weight that has no routes.
) -> float:
    """Put each row on a route of least cost plus price. Returns how much that sum falls by, over all rows."""
    prices, excesses, k = nodes.prices, nodes.excesses, len(nodes.quotas)
    for arc in range(at(graph.first_arcs, k)):
        put(graph.heaps.sizes, arc, 0)
        put(graph.least_costs, arc, np.inf)
    for c in range(k):
        put(excesses, c, at(other_sizes, c))
    first, gain = int64(0), 0.0
    for i in range(len(supplies)):
        best, own, least, own_sum = first, first, np.inf, np.inf
        for r in range(first, at(routes.ends, first)):
            priced = at(routes.costs, r) + at(prices, at(routes.clusters, r))
            best, least = r if priced < least else best, min(priced, least)
            own, own_sum = (r, priced) if at(routes.clusters, r) == at(labels, i) else (own, own_sum)
            put(routes.flows, r, 0.0)
        best = own if own_sum - least <= ROUNDING * (abs(least) + at(routes.costs, best)) else best
        gain += (own_sum - least) * at(supplies, i)
        put(routes.flows, best, at(supplies, i))
        put(excesses, at(routes.clusters, best), at(excesses, at(routes.clusters, best)) + at(supplies, i))
        _queue_moves(routes, graph, best)
        first = at(routes.ends, first)
    put(excesses, k, 0.0)
    for c in range(k):
        size, low, high, price = at(excesses, c), at(nodes.lows, c), at(nodes.highs, c), at(prices, c) - at(prices, k)
        put(nodes.quotas, c, high if price > 0 else low if price < 0 else min(max(size, low), high))
        put(excesses, c, size - at(nodes.quotas, c))
        put(excesses, k, at(excesses, k) - at(excesses, c))
    return gain


@helper
def _extended(distance: float, cost: float, tail_price: float, head_price: float) -> float:
    """The length of a path with one more arc.

    An arc that is free but for rounding adds next to nothing, so among free paths the one of fewest arcs wins.
    Other choices could send a tiny amount back and forth without end (Edmonds and Karp, 1972).
    """
    reduced = cost + head_price - tail_price
    is_free = reduced <= _FREE * (abs(head_price) + abs(tail_price))
    return distance * (1 + 2.0**-52) + _NEXT_TO_NOTHING if is_free else distance + reduced


@helper
def _relax(search: Search, node: int, distance: float, parent: int, arc: int, n_reached: int) -> int:
    if distance < at(search.distances, node):
        put(search.reached, n_reached, node)
        n_reached += at(search.distances, node) == np.inf
        put(search.distances, node, distance)
        put(search.parents, node, parent)
        put(search.entries, node, arc)
        push(search.frontier, int64(0), distance, node)
    return n_reached


@helper
def _find_path(graph: Graph, nodes: Nodes, search: Search, source: int, tolerance: float) -> int:
    """The nearest node that lacks weight, or -1. It raises the prices of the nearer ones, so that the path is free."""
    prices, frontier, k, none = nodes.prices, search.frontier, len(nodes.quotas), int64(-1)
    put(frontier.sizes, 0, 0)
    n_reached, sink, distance, nearest_sink = _relax(search, source, 0.0, none, none, int64(0)), none, 0.0, np.inf
    while at(frontier.sizes, 0):
        node, distance = at(frontier.items, 0), at(frontier.keys, 0)
        pop(frontier, int64(0))
        if distance > at(search.distances, node):
            continue
        if at(nodes.excesses, node) < -tolerance:
            sink = node
            break
        price = at(prices, node)
        if node == k:
            for c in range(k):
                if at(nodes.quotas, c) > at(nodes.lows, c):
                    n_reached = _relax(search, c, _extended(distance, 0.0, price, at(prices, c)), node, none, n_reached)
            continue
        if at(nodes.quotas, node) < at(nodes.highs, node):
            n_reached = _relax(search, k, _extended(distance, 0.0, price, at(prices, k)), node, none, n_reached)
        for arc in range(at(graph.first_arcs, node), at(graph.first_arcs, node + 1)):
            head = int64(at(graph.heads, arc))
            through = _extended(distance, at(graph.least_costs, arc), price, at(prices, head))
            if through < nearest_sink:
                n_reached = _relax(search, head, through, node, arc, n_reached)
                nearest_sink = through if at(nodes.excesses, head) < -tolerance else nearest_sink
    for place in range(n_reached):
        node = at(search.reached, place)
        if sink >= 0:
            rise = distance - at(search.distances, node)
            put(prices, node, at(prices, node) + (rise if rise > _NEXT_TO_NOTHING * (k + 2) else 0.0))
        else:
            put(nodes.is_stuck, node, 1)
        put(search.distances, node, np.inf)
    return sink


@helper
def _send(routes: Routes, graph: Graph, nodes: Nodes, search: Search, source: int, sink: int) -> None:
    """Send as much weight along the path as its first move on each arc, or a limit, allows."""
    heaps, flows, quotas, k = graph.heaps, routes.flows, nodes.quotas, len(nodes.quotas)
    amount, node = min(at(nodes.excesses, source), -at(nodes.excesses, sink)), sink
    while node != source:
        parent = at(search.parents, node)
        if node == k:
            amount = min(amount, at(nodes.highs, parent) - at(quotas, parent))
        elif parent == k:
            amount = min(amount, at(quotas, node) - at(nodes.lows, node))
        else:
            put(search.entries, node, at(heaps.items, at(heaps.starts, at(search.entries, node))))  # Now its move.
            amount = min(amount, at(flows, at(search.entries, node) >> _SHIFT))
        node = parent
    put(nodes.excesses, source, at(nodes.excesses, source) - amount)
    put(nodes.excesses, sink, at(nodes.excesses, sink) + amount)
    node = sink
    while node != source:
        parent = at(search.parents, node)
        if node == k:  # Counting from the limit makes a quota reach it exactly.
            put(quotas, parent, at(nodes.highs, parent) - (at(nodes.highs, parent) - at(quotas, parent) - amount))
        elif parent == k:
            put(quotas, node, at(nodes.lows, node) + (at(quotas, node) - at(nodes.lows, node) - amount))
        else:
            left, entered = at(search.entries, node) >> _SHIFT, at(search.entries, node) & _LOW
            put(flows, left, at(flows, left) - amount)
            put(flows, entered, at(flows, entered) + amount)
            _queue_moves(routes, graph, entered)
            if not at(flows, left):
                _drop_moves(routes, graph, left)
        node = parent


@kernel
def send_excesses(
    routes: Routes,  # in and out: the flows.
    graph: Graph,  # in and out
    nodes: Nodes,  # in and out
    search: Search,
    tolerance: float,  # A weight that counts as none.
    source: int,  # The first node to relieve.
    most_paths: int,
) -> int:
    """Relieve each node of its excess, unless no path leads from it. Returns the node to go on from."""
    while most_paths and source < len(nodes.prices):
        sink = _find_path(graph, nodes, search, source, tolerance) if at(nodes.excesses, source) > tolerance else -1
        if sink < 0:
            source += 1
        else:
            _send(routes, graph, nodes, search, source, sink)
            most_paths -= 1
    return source


@kernel
def label_by_flows(routes: Routes, labels: np.ndarray) -> int:
    """Set each row's label to the cluster that has most of it, and count the changes."""
    first = n_moved = int64(0)
    for i in range(len(labels)):
        best = first
        for r in range(first + 1, at(routes.ends, first)):
            best = r if at(routes.flows, r) > at(routes.flows, best) else best
        n_moved += at(labels, i) != at(routes.clusters, best)
        put(labels, i, at(routes.clusters, best))
        first = at(routes.ends, first)
    return n_moved
