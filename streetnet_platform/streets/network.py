"""Streets from junction to junction, or the cells of a grid where a city has no roads."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.files import digest
from streetnet_platform.common.geometry import LocalFrame, within
from streetnet_platform.streets.roads import in_metres, line_segments
from streetnet_platform.streets.snapping import snap

STREETS_FILE = "streets.parquet"
# A record that is farther from every street is on none.
SNAP_M = 100.0
CELL_M = 150.0
MAX_CLASSES = 6
SHORTEST_M = 1.0


def merge_streets(roads: pd.DataFrame) -> gpd.GeoDataFrame:
    """A row per street. Its id follows from its ends and middle, so other roads leave it be."""
    frame, ends_m = in_metres(roads)
    segments = shapely.linestrings(ends_m.reshape(-1, 2, 2))
    # Some files' roads cross without sharing a point.
    noded = shapely.union_all(segments, grid_size=0.01)
    lines = shapely.get_parts(shapely.line_merge(noded))
    middles = shapely.line_interpolate_point(lines, 0.5, normalized=True)
    _, nearest = shapely.STRtree(segments).query_nearest(middles, all_matches=False)
    about = roads[["name", "road_class"]].iloc[nearest].reset_index(drop=True)
    return _table(lines, middles, frame, shapely.length(lines).clip(SHORTEST_M), about)


def grid_cells(latitude: Floats, longitude: Floats) -> gpd.GeoDataFrame:
    """The cells that hold these positions, and their neighbours. Each counts as its side long."""
    frame = LocalFrame.around(latitude, longitude)
    held = np.unique(frame.to_metres(latitude, longitude) // CELL_M, axis=0)
    steps = np.indices((3, 3)).reshape(2, -1).T - 1
    corners_m = CELL_M * np.unique((held[:, None] + steps).reshape(-1, 2), axis=0)
    cells = shapely.box(*corners_m.T, *(corners_m + CELL_M).T)
    unnamed = pd.DataFrame(index=range(len(cells)), columns=["name", "road_class"], dtype="str")
    return _table(cells, shapely.centroid(cells), frame, np.full(len(cells), CELL_M), unnamed)


def _table(
    shapes_m: Array, middles_m: Array, frame: LocalFrame, length_m: Floats, about: pd.DataFrame
) -> gpd.GeoDataFrame:
    shapes = shapely.transform(shapes_m, lambda xy: np.column_stack(frame.to_degrees(xy)[::-1]))
    latitude, longitude = frame.to_degrees(shapely.get_coordinates(middles_m))
    marks = np.column_stack([shapely.bounds(shapes), latitude, longitude]).round(5)
    ids = pd.Series([digest(mark)[:12] for mark in marks.tolist()])
    copy = ids.groupby(ids).cumcount()
    table = about.assign(
        street_id=ids.where(copy == 0, ids + "-" + copy.astype(str)),
        length_m=length_m.round(1),
        latitude=latitude,
        longitude=longitude,
    )
    first = ["street_id", *about]
    streets = gpd.GeoDataFrame(
        table[[*first, *table.columns.drop(first)]], geometry=shapes, crs=4326
    )
    return streets.sort_values("street_id", ignore_index=True)


@dataclass(frozen=True)
class Network:
    """A table of streets or cells, in metres."""

    table: gpd.GeoDataFrame

    @classmethod
    def read(cls, folder: Path) -> Network:
        return cls(gpd.read_parquet(folder / STREETS_FILE))

    @cached_property
    def frame(self) -> LocalFrame:
        return LocalFrame.around(self.table["latitude"], self.table["longitude"])

    def in_metres(self, rows: pd.DataFrame) -> Floats:
        return self.frame.to_metres(rows["latitude"], rows["longitude"])

    @cached_property
    def middles_m(self) -> Floats:
        return self.in_metres(self.table)

    @property
    def length_m(self) -> Floats:
        return np.asarray(self.table["length_m"], float)

    @cached_property
    def is_grid(self) -> bool:
        return bool(self.table.geom_type.iloc[0] == "Polygon")

    @cached_property
    def _lines_m(self) -> Array:
        def to_metres(degrees: Floats) -> Floats:
            return self.frame.to_metres(degrees[:, 1], degrees[:, 0])

        return np.asarray(shapely.transform(self.table.geometry.to_numpy(), to_metres))

    def street_of(self, points: pd.DataFrame) -> Ints:
        """The row of each point's nearest street, or −1. On a junction, the first row wins."""
        xy_m = self.in_metres(points)
        if self.is_grid:
            distance_m, nearest = KDTree(self.middles_m).query(xy_m)
            return np.where(distance_m <= CELL_M, nearest, -1)
        segments_m, owner = line_segments(self._lines_m)
        snapped, street = snap(xy_m, segments_m, SNAP_M), np.full(len(xy_m), -1)
        street[snapped.found] = owner[snapped.segment]
        return street

    @cached_property
    def measures(self) -> Floats:
        """Per street: one, its share of the junctions, its dead ends, and its length by class."""
        ends_m = [shapely.get_coordinates(shapely.get_point(self._lines_m, n)) for n in (0, -1)]
        _, node, degree = np.unique(
            np.vstack(ends_m).round(1), axis=0, return_inverse=True, return_counts=True
        )
        arms = degree[node].reshape(2, -1)
        classes = self.table["road_class"].fillna("")
        commonest = self.table.groupby(classes)["length_m"].sum().nlargest(MAX_CLASSES).index
        return np.column_stack(
            [
                np.ones(len(self.table)),
                *((((arms >= least) / arms).sum(axis=0)) for least in (3, 4)),
                (arms == 1).sum(axis=0),
                self.length_m,
                *(self.length_m * (classes == name) for name in commonest),
            ]
        )

    def measures_around(self, points: pd.DataFrame, radius_m: float) -> Floats:
        """The logarithms of the streets' measures within the radius, and within a third of it."""
        pieces = np.ceil(self.length_m / min(radius_m / 6, 50)).astype(int)
        street = np.repeat(np.arange(len(pieces)), pieces)
        along = (np.arange(len(street)) - (np.cumsum(pieces) - pieces)[street] + 0.5) / pieces[
            street
        ]
        spots = shapely.line_interpolate_point(self._lines_m[street], along, normalized=True)
        spots_m, amounts = shapely.get_coordinates(spots), (self.measures / pieces[:, None])[street]
        xy_m = self.in_metres(points)
        totals = [within(xy_m, spots_m, reach_m) @ amounts for reach_m in (radius_m, radius_m / 3)]
        usual = np.tile(np.maximum(self.measures.mean(axis=0), 1e-9), 2)
        return np.asarray(np.log1p(np.hstack(totals) / usual))
