"""Road files to one set of distinct straight segments."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.geometry import LocalFrame
from streetnet_platform.crimes.area import Area
from streetnet_platform.errors import AmbiguousError, InputError
from streetnet_platform.settings.cities import RoadSettings
from streetnet_platform.sources.tables.gis import layers_of, read_in_degrees
from streetnet_platform.sources.tables.parts import Part, parts_of
from streetnet_platform.streets.road_classes import names_and_classes, why_no_street

ROADS_FILE = "roads.parquet"
SEGMENT_COLUMNS = ["start_longitude", "start_latitude", "end_longitude", "end_latitude"]
# "lines" is where GDAL puts the ways of an OpenStreetMap file, and "edges" is OSMnx's.
ROAD_LAYER = re.compile(r"(?i)(?<!rail)road|street|highway|cent(er|re)_?line|\b(edges|lines)\b")


@dataclass(frozen=True)
class Roads:
    segments: pd.DataFrame
    # Why features are no street -> how many.
    excluded: dict[str, int]
    segments_outside: int
    unread_layers: list[str]


def read_roads(paths: Sequence[Path], settings: RoadSettings, area: Area) -> Roads:
    """The distinct segments inside the area."""
    found, excluded, unread = [], Counter[str](), list[str]()
    for path in paths:
        with parts_of(path, settings.layer, "roads.layer", otherwise="gis") as parts:
            lines = layers_of(parts, "LineString")
            chosen = lines if settings.layer else _road_layers(path, lines)
            unread += [f"{path.name}/{part.name}" for part in lines if part not in chosen]
            layers = [_street_segments(part, settings, excluded) for part in chosen]
        if not sum(map(len, layers)):
            raise InputError(f"{path}: holds no street lines.")
        found.append(own := pd.concat(layers))
        if problem := area.problem_with(*own[["start_latitude", "start_longitude"]].to_numpy().T):
            raise InputError(f"{path}: {problem}.")
    ends = (table := pd.concat(found))[SEGMENT_COLUMNS].to_numpy()
    inside = area.contains(ends[:, 1], ends[:, 0]) | area.contains(ends[:, 3], ends[:, 2])
    return Roads(
        distinct_segments(table[inside]), dict(excluded.most_common()), int((~inside).sum()), unread
    )


def _road_layers(path: Path, lines: list[Part]) -> list[Part]:
    """Beside roads, a file may have layers of rivers or railways."""
    if len(lines) < 2:
        return lines
    if roads := [part for part in lines if ROAD_LAYER.search(part.layer or part.path.name)]:
        return roads
    problem = f"{path}: has several layers of lines, and none is named as the streets"
    raise AmbiguousError(problem, "roads.layer", [part.name for part in lines])


def _street_segments(part: Part, settings: RoadSettings, excluded: Counter[str]) -> pd.DataFrame:
    features = read_in_degrees(part, settings.crs, "roads.crs")
    reasons = why_no_street(features, settings.exclude, part)
    reasons = reasons.mask(features.geom_type.str.contains("Point|Polygon"), "not a line")
    excluded.update(reasons.value_counts().to_dict())
    streets = features[reasons.isna()]
    ends, feature = line_segments(streets.geometry.to_numpy())
    about = names_and_classes(streets).iloc[feature].reset_index(drop=True)
    return pd.DataFrame(ends, columns=SEGMENT_COLUMNS).join(about)


def line_segments(geometries: Array) -> tuple[Floats, Ints]:
    """Every straight piece of the lines, as (n, 4) ends, and the geometry that each is of.

    Parts of a line are never joined.
    """
    members, geometry = shapely.get_parts(geometries, return_index=True)
    parts, member = shapely.get_parts(members, return_index=True)  # these may be multi-lines
    is_line = shapely.get_type_id(parts) == shapely.GeometryType.LINESTRING
    points, line = shapely.get_coordinates(parts[is_line], return_index=True)
    joined = line[:-1] == line[1:]
    return np.hstack([points[:-1], points[1:]])[joined], geometry[member[is_line]][line[1:][joined]]


def distinct_segments(segments: pd.DataFrame) -> pd.DataFrame:
    """Each once, whichever way it was drawn, in an order that no file affects."""
    # About 0.1 mm: the same road from two files must come out the same.
    ends = segments[SEGMENT_COLUMNS].to_numpy().round(9)
    start, end = ends[:, :2], ends[:, 2:]
    backwards = (start[:, 0] > end[:, 0]) | ((start[:, 0] == end[:, 0]) & (start[:, 1] > end[:, 1]))
    ends = np.where(backwards[:, None], np.hstack([end, start]), ends)
    segments = segments.assign(**dict(zip(SEGMENT_COLUMNS, ends.T, strict=True)))
    ordered = segments[(start != end).any(axis=1)].sort_values(list(segments))
    return ordered.drop_duplicates(SEGMENT_COLUMNS, ignore_index=True)


def in_metres(roads: pd.DataFrame) -> tuple[LocalFrame, Floats]:
    """A frame around the roads, and their segments in it as (n, 4) ends."""
    lon_0, lat_0, lon_1, lat_1 = roads[SEGMENT_COLUMNS].to_numpy().T
    frame = LocalFrame.around(lat_0, lon_0)
    return frame, np.hstack([frame.to_metres(lat_0, lon_0), frame.to_metres(lat_1, lon_1)])
