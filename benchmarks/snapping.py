"""Snapping samples around DC's crimes to its roads."""

from collections.abc import Iterator

import geopandas as gpd
import numpy as np
import shapely

from benchmarks.harness import Comparison, dc_crimes, dc_roads, timed
from streetnet_platform.common.arrays import Array, Floats
from streetnet_platform.streets.roads import in_metres
from streetnet_platform.streets.snapping import snap

REACH_M = 50.0


def run() -> Iterator[Comparison]:
    yield _compare(200_000, target=10)
    yield _compare(5_000, target=2)


def _compare(n_samples: int, target: float) -> Comparison:
    frame, segments_m = in_metres(dc_roads())
    rng = np.random.default_rng(0)
    crimes_m = frame.to_metres(dc_crimes()["latitude"], dc_crimes()["longitude"])
    samples_m = rng.choice(crimes_m, n_samples) + rng.normal(0, 30, (n_samples, 2))
    segments = shapely.linestrings(segments_m.reshape(-1, 2, 2))
    stretches = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(segments)))

    def peer(lines: Array) -> tuple[Array, Floats]:
        samples = gpd.GeoDataFrame(geometry=shapely.points(samples_m))
        joined = gpd.sjoin_nearest(samples, gpd.GeoDataFrame(geometry=lines), max_distance=REACH_M)
        joined = joined[~joined.index.duplicated()]
        nearest = lines[joined["index_right"]]
        along_m = shapely.line_locate_point(nearest, joined.geometry.to_numpy())
        points = shapely.line_interpolate_point(nearest, along_m)
        return joined.index.to_numpy(), shapely.get_coordinates(points)

    ours_s, ours = timed(lambda: snap(samples_m, segments_m, REACH_M))
    # The peer gets whichever form of the roads suits it best.
    peer_s, (rows, xy_m) = min(
        (timed(lambda lines=lines: peer(lines)) for lines in (segments, stretches)),
        key=lambda trial: trial[0],
    )
    np.testing.assert_array_equal(np.flatnonzero(ours.found), rows)
    distances_m = [np.hypot(*(points - samples_m[rows]).T) for points in (ours.xy_m, xy_m)]
    np.testing.assert_allclose(*distances_m, atol=1e-4)
    work = f"Snap {n_samples:,} samples"
    return Comparison(work, "sjoin_nearest + shapely", ours_s, peer_s, target)
