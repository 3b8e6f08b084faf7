"""Counting DC's crimes around images on its streets."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from sklearn.neighbors import BallTree

from benchmarks.harness import Comparison, dc_crimes, dc_roads, timed
from streetnet_platform.common.arrays import Ints
from streetnet_platform.labels.counting import count_crimes
from streetnet_platform.labels.periods import DAY_US, microseconds
from streetnet_platform.settings.cities import METRES_PER_FOOT, ViewpointSettings
from streetnet_platform.streets.roads import in_metres
from streetnet_platform.streets.viewpoints import sample_viewpoints

PAPER_IMAGES = 44_694
HALF_WINDOW_US = 182 * DAY_US


def run() -> Iterator[Comparison]:
    yield _compare(PAPER_IMAGES, [1000], target=5)
    yield _compare(PAPER_IMAGES, [2000], target=5)
    yield _compare(2_000, [1000], target=2)
    yield _compare(PAPER_IMAGES, range(300, 2101, 200), target=15)


def _compare(n_images: int, radii_ft: Sequence[int], target: float) -> Comparison:
    crimes = dc_crimes()
    frame, _ = in_metres(dc_roads())
    views = sample_viewpoints(dc_roads(), crimes, ViewpointSettings(), n_images)
    assert len(views) == n_images
    images_m = frame.to_metres(views["latitude"], views["longitude"])
    crimes_m = frame.to_metres(crimes["latitude"], crimes["longitude"])
    crime_times = microseconds(crimes["time"])
    image_times = np.random.default_rng(0).choice(crime_times, n_images)
    kinds, types = pd.factorize(crimes["type"])
    radii_m = [radius_ft * METRES_PER_FOOT for radius_ft in radii_ft]

    def ours() -> Ints:
        return count_crimes(
            *(images_m, image_times, crimes_m, crime_times, kinds),
            n_types=len(types),
            radii_m=radii_m,
            half_window=HALF_WINDOW_US,
        )

    def peer() -> Ints:
        tree = BallTree(crimes_m)
        counts = np.zeros((len(radii_m), n_images, len(types)), np.int32)
        for radius, radius_m in enumerate(radii_m):
            for image, near in enumerate(tree.query_radius(images_m, radius_m)):
                lag = crime_times[near] - image_times[image]
                within = near[(lag > -HALF_WINDOW_US) & (lag <= HALF_WINDOW_US)]
                counts[radius, image] = np.bincount(kinds[within], minlength=len(types))
        return counts

    (ours_s, counted), (peer_s, expected) = timed(ours), timed(peer, repeats=2)
    np.testing.assert_array_equal(counted, expected)
    radii = f"{radii_ft[0]:,} ft" if len(radii_ft) == 1 else f"{len(radii_ft)} radii"
    work = f"Label {n_images:,} images at {radii}"
    return Comparison(work, "BallTree + NumPy", ours_s, peer_s, target)
