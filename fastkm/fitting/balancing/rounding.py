"""Giving each split row to one cluster, so that no cluster's size changes by more than the heaviest of them.

The clusters and the split rows form a graph. Once it has no cycles, each cluster can balance what it gains or loses
at its parent row by its choices at its child rows (after Lenstra, Shmoys and Tardos, 1990).
"""

from collections import defaultdict

import numpy as np

# A node is a cluster's index, or the complement ~i of a row's. A forest maps each node to its parent and their flow.
_Forest = dict[int, tuple[int, float]]


def round_flows(rows: np.ndarray, clusters: np.ndarray, flows: np.ndarray) -> dict[int, int]:
    """A cluster for each row, among those that it has a flow to."""
    forest: _Forest = {}
    weights: dict[int, float] = defaultdict(float)
    for row, cluster, flow in zip(rows.tolist(), clusters.tolist(), flows.tolist(), strict=True):
        weights[~row] += flow
        _add_edge(forest, ~row, cluster, flow)
    children: dict[int, dict[int, float]] = defaultdict(dict)
    for node, (parent, flow) in forest.items():
        children[parent][node] = flow

    labels: dict[int, int] = {}
    # How much weight each cluster has gained so far.
    errors: dict[int, float] = defaultdict(float)
    pending = [node for node in children if node not in forest]
    while pending:
        node = pending.pop()
        below = children[node]
        pending += below
        if node < 0:
            weight, label = weights[node], max(below, key=below.__getitem__, default=-1)
            if node in forest:
                parent, own = forest[node]
                label = parent if label < 0 or errors[parent] < own - weight / 2 else label
                below = below | {parent: own}
            for cluster, flow in below.items():
                errors[cluster] += weight * (cluster == label) - flow
            labels[~node] = label
    return labels


def _add_edge(forest: _Forest, row: int, cluster: int, flow: float) -> None:
    """If the edge would close a cycle, shift weight round that, which changes no size, until an edge is empty."""
    _make_root(forest, row)
    path = [cluster]
    while path[-1] in forest:
        path.append(forest[path[-1]][0])
    if path.pop() == row:
        emptied = min(path[::2], key=lambda node: forest[node][1])
        shifted = forest[emptied][1]
        for step, node in enumerate(path):
            forest[node] = forest[node][0], forest[node][1] + (shifted if step % 2 else -shifted)
        del forest[emptied]
        flow += shifted
    forest[row] = cluster, flow


def _make_root(forest: _Forest, node: int) -> None:
    edge = forest.pop(node, None)
    while edge is not None:
        parent, flow = edge
        edge, forest[parent], node = forest.get(parent), (node, flow), parent
