"""The rows that a stored model was fitted on, so that it is never scored on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from streetnet_platform.common.arrays import Array, Bools, Floats
from streetnet_platform.common.geometry import on_sphere_m

TRAINING_ROWS_FILE = "training_rows.npz"


@dataclass(frozen=True)
class TrainingRows:
    """The ids and positions of the training images, and the radius of their labels."""

    image_ids: Array  # as UTF-8 bytes
    latitudes: Floats
    longitudes: Floats
    radius_m: float

    @classmethod
    def from_images(cls, images: pd.DataFrame, radius_m: float) -> Self:
        """Record the training `images`, whose labels count the crimes within `radius_m`."""
        latitudes, longitudes = images[["latitude", "longitude"]].to_numpy(float).T
        return cls(_encode_ids(images), latitudes, longitudes, radius_m)

    def find_independent(self, images: pd.DataFrame, radius_m: float) -> Bools:
        """Return a mask of the `images` that share no image and no crime with a training row.

        Args:
            images: Rows with `image_id`, `latitude` and `longitude`.
            radius_m: The radius of the labels of `images`.
        """
        buffer_m = self.radius_m + radius_m
        tree = KDTree(on_sphere_m(self.latitudes, self.longitudes), balanced_tree=False)
        positions_m = on_sphere_m(images["latitude"], images["longitude"])
        distances_m = tree.query(positions_m, distance_upper_bound=buffer_m + 1)[0]
        # The id identifies a training image whose position has been corrected since.
        return np.asarray((distances_m > buffer_m) & ~np.isin(_encode_ids(images), self.image_ids))


def _encode_ids(images: pd.DataFrame) -> Array:
    return np.strings.encode(images["image_id"].to_numpy(str), "utf-8")
