"""Ward's hierarchical clustering, which leaves an outlier in a cluster of its own."""

import numpy as np

from corestage_runtime import Array


def squared_distances(points: Array) -> Array:
    """[points, features] -> [points, points]."""
    products = points @ points.T
    squares = np.diag(products)
    return np.asarray(squares[:, None] + squares - 2 * products)


def ward(distances: Array, count: int) -> Array:
    """Each point's cluster, from 0 to `count` - 1, given their squared distances."""
    costs = distances.astype(float)  # of merging each pair of clusters
    np.fill_diagonal(costs, np.inf)
    points = np.arange(len(costs))
    clusters, sizes, nearest = points.copy(), np.ones(len(costs)), costs.argmin(axis=1)
    for _ in range(len(costs) - count):
        kept = costs[points, nearest].argmin()
        gone = nearest[kept]
        # Lance and Williams' update
        merged = (sizes + sizes[kept]) * costs[kept] + (sizes + sizes[gone]) * costs[gone]
        merged -= sizes * costs[kept, gone]
        sizes[kept] += sizes[gone]
        costs[kept] = costs[:, kept] = merged / (sizes + sizes[kept])
        costs[gone] = costs[:, gone] = np.inf
        clusters[clusters == gone] = kept
        # A merger brings no cluster nearer, so only the neighbours of these two must look again.
        stale = (clusters == points) & ((nearest == kept) | (nearest == gone))
        nearest[stale] = costs[stale].argmin(axis=1)
    return np.unique(clusters, return_inverse=True)[1]
