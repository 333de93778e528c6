import numpy as np


def nearest(queries, points, k):
    queries, points = queries.astype(np.float64), points.astype(np.float64)
    squares = ((queries[:, None] - points[None]) ** 2).sum(axis=2)
    return np.argsort(squares, axis=1)[:, :k]
