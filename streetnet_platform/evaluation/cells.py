"""Images pooled into a few hundred square cells, so that a city of any size fits one matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.geometry import cell_keys

MAX_CELLS = 300


@dataclass(frozen=True)
class Cells:
    xy_m: Floats  # of each image
    cell: Ints  # of each image
    district: Ints  # of each cell, numbered from zero
    side_m: float

    @classmethod
    def of(cls, xy_m: Floats, district: Ints, radius_m: float) -> Cells:
        """A cell is at least a label's radius wide, and lies in one district."""
        _, district = np.unique(district, return_inverse=True)
        side_m = radius_m
        while True:
            keys = cell_keys(xy_m - xy_m.min(axis=0), side_m) * (district.max() + 1) + district
            _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
            if len(first) <= MAX_CELLS:
                return cls(xy_m, cell, district[first], side_m)
            side_m *= 1.1

    def __len__(self) -> int:
        return len(self.district)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.cell)

    @cached_property
    def distances_m(self) -> Floats:
        centres_m = self.mean(self.xy_m)
        return np.asarray(cdist(centres_m, centres_m))

    def mean(self, values: Floats) -> Floats:
        """(images, k) to (cells, k)."""
        sums = np.column_stack([np.bincount(self.cell, column) for column in values.T])
        return np.asarray(sums / self.sizes[:, None])
