"""Rectangles of the map, as the classes of location."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from streetnet_platform.common.arrays import Bools, Floats, Ints
from streetnet_platform.common.geometry import on_sphere_m

NEAREST_CELLS, MAX_TRIED = 5, 20_000


class LocationCells(BaseEstimator):  # type: ignore[misc]
    """The paper's uniform `grid`, or rectangles split at the `median`. Empty cells are dropped.

    Positions are (n, 2) latitudes and longitudes. The map is cut at its widest gap in longitude,
    not at the date line.
    """

    def __init__(self, n_cells: int = 64, kind: str = "median") -> None:
        self.n_cells, self.kind = n_cells, kind

    def fit(self, positions: Floats, y: None = None) -> Self:
        longitudes = np.unique(positions[:, 1] % 360)
        gaps = np.diff(longitudes, append=longitudes[0] + 360)
        seam = longitudes[gaps.argmax()] + gaps.max() / 2
        east = (positions[:, 1] - seam) % 360 * np.cos(np.radians(np.median(positions[:, 0])))
        plane = np.column_stack([positions[:, 0], east])
        cell = self._grid(plane) if self.kind == "grid" else self._medians(plane)
        self.labels_ = np.unique(cell, return_inverse=True)[1]
        return self

    def _grid(self, plane: Floats) -> Ints:
        rows = max(1, int(np.sqrt(self.n_cells)))
        shape = np.array([rows, self.n_cells // rows])
        place = (plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-12)
        row, column = np.minimum((place * shape).astype(int), shape - 1).T
        return np.asarray(row * shape[1] + column)

    def _medians(self, plane: Floats) -> Ints:
        """Halve the fullest cell across its longer side, until there are enough."""
        cell = np.zeros(len(plane), np.int64)
        sizes = [len(plane)]
        while len(sizes) < self.n_cells and max(sizes):
            fullest = int(np.argmax(sizes))
            members = np.flatnonzero(cell == fullest)
            along = plane[members, np.ptp(plane[members], axis=0).argmax()]
            middle = np.median(along)
            upper = along > middle if along.max() > middle else along >= middle
            if upper.all():  # one spot, which no line divides
                sizes[fullest] = 0
                continue
            cell[members[upper]] = len(sizes)
            sizes[fullest] -= upper.sum()
            sizes.append(upper.sum())
        return cell


def nearest_cells(near: Floats, positions: Floats, cell: Ints) -> Bools:
    """(queries, cells): whether a cell is one of the five nearest to a rough position.

    A cell is as near as the nearest of its photos, of which a large gallery tries an even share.
    """
    order = np.argsort(cell, kind="stable")[:: len(cell) // MAX_TRIED + 1]
    held, starts = np.unique(cell[order], return_index=True)
    closeness = on_sphere_m(*near.T) @ on_sphere_m(*positions[order].T).T
    by_cell = np.full((len(near), cell.max() + 1), -np.inf)
    by_cell[:, held] = np.maximum.reduceat(closeness, starts, axis=1)
    return np.asarray((-by_cell).argsort(axis=1).argsort(axis=1) < NEAREST_CELLS)
