"""The best locator that we can make with the prior and the codes."""

from typing import Self

import numpy as np
from sklearn.linear_model import Ridge

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.geometry import nearest_of
from streetnet_platform.features.rows import sampled
from streetnet_platform.geolocation.coding.cells import LocationCells
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.locators.retrieval import Retrieval

MAX_SVM_PHOTOS = 50_000


class GeoPrior(Retrieval):
    """Retrieval with one more clue: the score that a query's codes give to a match's cell.

    The scores come from a least-squares SVM, one cell against the rest, on the pooled codes.
    """

    CLUES = Retrieval.CLUES | {"cell": (0.05, 0.15, 0.4)}

    def learn(self, photos: Entries, positions: Floats, groups: Array) -> None:
        super().learn(photos, positions, groups)
        rows = sampled(len(photos), MAX_SVM_PHOTOS, self.random_state)
        photos, positions = photos.take(rows), positions[rows]
        self.learned_cell_ = LocationCells(self.n_cells, self.cells).fit(positions).labels_
        self.learned_positions_ = positions
        members = np.eye(self.learned_cell_.max() + 1, dtype=np.float32)[self.learned_cell_]
        fitted = Ridge(alpha=1.0, copy_X=False).fit(photos.codes["image"].pooled(), members)
        self.weights_ = fitted.coef_.reshape(members.shape[1], -1).T
        self.offsets_ = np.atleast_1d(fitted.intercept_)

    def index(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        """A photo that the SVM never met takes the cell of the nearest one that it did."""
        super().index(photos, positions, groups)
        self.cell_ = self.learned_cell_[nearest_of(positions, self.learned_positions_)]
        return self

    def clue(self, name: str, photos: Entries, rows: Ints) -> Floats:
        if name != "cell":
            return super().clue(name, photos, rows)
        by_cell = photos.codes["image"].pooled() @ self.weights_ + self.offsets_
        return np.take_along_axis(by_cell, self.cell_[rows], axis=1)
