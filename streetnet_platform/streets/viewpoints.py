"""Where to stand and which way to look: the paper's Algorithm 1, and its alternatives."""

import numpy as np
import pandas as pd
import shapely
from pyproj import Geod
from scipy.spatial import KDTree

from streetnet_platform.common.arrays import Array, Bools, Floats, Ints
from streetnet_platform.common.geometry import LocalFrame
from streetnet_platform.settings.cities import ViewpointSettings
from streetnet_platform.streets.roads import SEGMENT_COLUMNS, in_metres
from streetnet_platform.streets.snapping import snap

VIEWPOINTS_FILE = "viewpoints.parquet"
# From the direction of the road, except that the compass starts from north.
TURNS_DEG = {
    "perpendicular": (-90.0, 90.0),
    "along": (0.0, 180.0),
    "compass": (0.0, 90.0, 180.0, 270.0),
}
ON_ROAD_M, SQUARE_DEG = 0.05, 0.5
# A road that is redrawn within these limits keeps its places.
REDRAWN_M, REDRAWN_DEG = 10.0, 15.0


def crime_keys(crimes: pd.DataFrame) -> Array:
    """A number per record that other records, and the file it came in, do not change."""
    content = crimes[["time", "latitude", "longitude"]]
    hashed = pd.util.hash_pandas_object(content, index=False)
    copy_number = hashed.groupby(hashed).cumcount().to_numpy(np.uint64)
    return np.asarray(pd.util.hash_array(hashed.to_numpy() + copy_number))


def sample_viewpoints(
    roads: pd.DataFrame,
    crimes: pd.DataFrame,
    settings: ViewpointSettings,
    max_images: int,
    existing: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """A row per image to take: `place`, `latitude`, `longitude`, `road_deg`, `heading_deg`.

    Rows of `existing` all stay, and at most `max_images` are added, for `crimes` alone.
    Headings are bearings from true north.
    """
    frame, segments_m = in_metres(roads)
    rng = np.random.default_rng(settings.seed)
    if settings.placement == "even":
        samples_m = _along_roads(segments_m, settings.spacing_m, rng)
    else:
        samples_m = _around_crimes(crimes, frame, settings, rng)
    snapped = snap(samples_m, segments_m, settings.max_road_distance_m)

    taken_m: Floats = np.empty((0, 2))
    if existing is not None:
        taken_m = frame.to_metres(existing["latitude"], existing["longitude"])
    views = len(TURNS_DEG[settings.headings])
    kept = _keep_apart(snapped.xy_m, taken_m, settings.spacing_m, max_images // views)

    latitude, longitude = frame.to_degrees(snapped.xy_m[kept])
    names = [f"{lat:.6f},{lon:.6f}" for lat, lon in zip(latitude, longitude, strict=True)]
    places = pd.DataFrame(
        {
            "place": pd.array(names, dtype="str"),
            "latitude": latitude,
            "longitude": longitude,
            "road_deg": frame.bearing_deg(snapped.xy_m[kept], snapped.tangent[kept]).round(3),
        }
    )
    return pd.concat([existing, with_headings(places, settings.headings)], ignore_index=True)


def with_headings(places: pd.DataFrame, headings: str) -> pd.DataFrame:
    """A row per view, from a row per place."""
    turns_deg = TURNS_DEG[headings]
    views = places.iloc[np.repeat(np.arange(len(places)), len(turns_deg))].reset_index(drop=True)
    start_deg = 0 if headings == "compass" else views["road_deg"]
    return views.assign(heading_deg=(start_deg + np.tile(turns_deg, len(places))).round(3) % 360)


def still_usable(
    places: pd.DataFrame, roads: pd.DataFrame, spacing_m: float, limit: int
) -> pd.DataFrame:
    """The first `limit` places that lie along one of these roads, and keep their distance."""
    views = places.assign(heading_deg=places["road_deg"] + 90)
    places = places[off_perpendicular_deg(views, roads, REDRAWN_M) <= REDRAWN_DEG]
    xy_m = in_metres(roads)[0].to_metres(places["latitude"], places["longitude"])
    # A tolerance, since new roads may have moved the projection that they were spaced in.
    kept = _keep_apart(xy_m, np.empty((0, 2)), 0.999 * spacing_m, limit)
    return places.iloc[kept].reset_index(drop=True)


def _around_crimes(
    crimes: pd.DataFrame, frame: LocalFrame, settings: ViewpointSettings, rng: np.random.Generator
) -> Floats:
    """Gaussian samples in random order, so that a cap keeps a fair share of every district."""
    crimes = crimes.sort_values(["latitude", "longitude"])  # the same in any file order
    crimes_m = frame.to_metres(crimes["latitude"], crimes["longitude"])
    samples_m = np.repeat(crimes_m, settings.samples_per_crime, axis=0)
    return rng.permutation(samples_m + rng.normal(0, settings.sigma_m, samples_m.shape))


def _along_roads(segments_m: Floats, spacing_m: float, rng: np.random.Generator) -> Floats:
    """Evenly spaced points on each stretch between junctions, in random order."""
    network = shapely.multilinestrings(shapely.linestrings(segments_m.reshape(-1, 2, 2)))
    stretches = shapely.get_parts(shapely.line_merge(network))
    length_m = shapely.length(stretches)
    # A little over the spacing, or a bend would bring neighbours too close and lose one.
    counts = np.maximum(length_m // (spacing_m * 1.02), 1).astype(int)
    fractions = np.concatenate([(np.arange(count) + 0.5) / count for count in counts])
    points = shapely.line_interpolate_point(
        np.repeat(stretches, counts), fractions, normalized=True
    )
    return np.asarray(rng.permutation(shapely.get_coordinates(points)))


def _keep_apart(candidates_m: Floats, taken_m: Floats, spacing_m: float, limit: int) -> Ints:
    """The first candidates that are at least `spacing_m` from each other and from `taken_m`."""
    crowded = KDTree(taken_m).query(candidates_m, distance_upper_bound=spacing_m)[0] < spacing_m
    tree = KDTree(candidates_m, balanced_tree=False)
    kept: list[int] = []
    for candidate in range(len(candidates_m)):
        if len(kept) == limit:
            break
        if not crowded[candidate]:
            kept.append(candidate)
            crowded[tree.query_ball_point(candidates_m[candidate], spacing_m)] = True
    return np.array(kept, dtype=np.int64)


def count_askew(viewpoints: pd.DataFrame, roads: pd.DataFrame, new: Bools) -> int:
    """How many are not square to a road. An earlier one's road may have been redrawn since."""
    drawn = off_perpendicular_deg(viewpoints[new], roads) > SQUARE_DEG
    kept = off_perpendicular_deg(viewpoints[~new], roads, REDRAWN_M) > REDRAWN_DEG + SQUARE_DEG
    return int(drawn.sum() + kept.sum())


def off_perpendicular_deg(
    viewpoints: pd.DataFrame, roads: pd.DataFrame, reach_m: float = ON_ROAD_M
) -> Floats:
    """How far each heading is from square to a road under it; 90 where there is no road.

    It shares no code with snapping, so that it can serve as a check on it.
    """
    frame, segments_m = in_metres(roads)
    points = shapely.points(frame.to_metres(viewpoints["latitude"], viewpoints["longitude"]))
    tree = shapely.STRtree(shapely.linestrings(segments_m.reshape(-1, 2, 2)))
    view, segment = tree.query(points, predicate="dwithin", distance=reach_m)
    road_deg = Geod(ellps="WGS84").inv(*roads[SEGMENT_COLUMNS].to_numpy()[segment].T)[0]
    error_deg = np.abs((viewpoints["heading_deg"].to_numpy()[view] - road_deg) % 180 - 90)
    least_deg = np.full(len(viewpoints), 90.0)
    np.minimum.at(least_deg, view, error_deg)
    return least_deg
