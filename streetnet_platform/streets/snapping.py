"""The nearest point on the nearest road, and the road's direction there."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from streetnet_platform.common.arrays import Bools, Floats, Ints
from streetnet_platform.common.geometry import CELL_COLUMN, cell_keys

PIECE_M = 25.0
# Roads this close to equally near are tied, and the first in order wins.
TIE_M2 = 1e-7


@dataclass(frozen=True)
class Snapped:
    """One row per point that has a road within reach."""

    found: Bools  # over all the points
    xy_m: Floats
    tangent: Floats  # unit vectors
    segment: Ints


def snap(points_m: Floats, segments_m: Floats, max_distance_m: float) -> Snapped:
    """Project (n, 2) points onto the nearest of (m, 4) segments.

    Segments are cut into short pieces and filed in a grid by their midpoints. A cell is as wide as
    the reach plus half a piece, so the nine cells around a point hold every candidate and the
    answer is exact.
    """
    start, step = segments_m[:, :2], segments_m[:, 2:] - segments_m[:, :2]
    length_m = np.hypot(*step.T)
    n_pieces = np.ceil(length_m / PIECE_M).astype(np.int64)
    owner = np.repeat(np.arange(len(segments_m)), n_pieces)
    number = np.arange(len(owner)) - (np.cumsum(n_pieces) - n_pieces)[owner]
    midpoints = start[owner] + step[owner] * ((number + 0.5) / n_pieces[owner])[:, None]

    cell_m = max_distance_m + PIECE_M / 2 + 1e-6
    piece_keys, point_keys = cell_keys(midpoints, cell_m), cell_keys(points_m, cell_m)
    by_cell = np.argsort(piece_keys)
    owner = owner[by_cell]
    pieces = np.column_stack([start[owner], step[owner], length_m[owner] ** -2.0])
    nearest, along = _nearest_segments(
        points_m,
        point_keys,
        np.argsort(point_keys),
        pieces,
        piece_keys[by_cell],
        owner,
        max_distance_m,
    )
    found = nearest >= 0
    nearest = nearest[found]
    return Snapped(
        found,
        xy_m=start[nearest] + along[found, None] * step[nearest],
        tangent=step[nearest] / length_m[nearest, None],
        segment=nearest,
    )


@njit(cache=True)
def _nearest_segments(
    points: Floats,
    point_keys: Ints,
    point_order: Ints,
    pieces: Floats,
    piece_keys: Ints,
    owner: Ints,
    max_distance_m: float,
) -> tuple[Ints, Floats]:
    nearest = np.full(len(points), -1)
    along = np.zeros(len(points))
    spans = np.zeros((3, 2), np.int64)
    for visit, point in enumerate(point_order):
        key = point_keys[point]
        if visit == 0 or key != point_keys[point_order[visit - 1]]:
            for column in range(3):
                centre = key + (column - 1) * CELL_COLUMN
                spans[column, 0] = np.searchsorted(piece_keys, centre - 1)
                spans[column, 1] = np.searchsorted(piece_keys, centre + 2)
        x, y = points[point, 0], points[point, 1]
        best_m2, best, best_along = max_distance_m**2, -1, 0.0
        for column in range(3):
            for piece in range(spans[column, 0], spans[column, 1]):
                dx, dy = x - pieces[piece, 0], y - pieces[piece, 1]
                step_x, step_y = pieces[piece, 2], pieces[piece, 3]
                t = min(max((dx * step_x + dy * step_y) * pieces[piece, 4], 0.0), 1.0)
                distance_m2 = (dx - t * step_x) ** 2 + (dy - t * step_y) ** 2
                if distance_m2 <= best_m2 + TIE_M2 and (
                    best < 0 or distance_m2 < best_m2 - TIE_M2 or owner[piece] < best
                ):
                    best_m2, best, best_along = distance_m2, owner[piece], t
        nearest[point], along[point] = best, best_along
    return nearest, along
