"""Shapes from GIS files, in degrees."""

from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from streetnet_platform.errors import AmbiguousError, InputError
from streetnet_platform.sources.tables.gdal import read_layer
from streetnet_platform.sources.tables.parts import Part, named, parts_of


def parse_crs(name: str | int) -> CRS:
    try:
        return CRS.from_user_input(name)
    except CRSError:
        raise InputError(f"crs = {name!r} is not a coordinate system such as EPSG:2263.") from None


def read_in_degrees(part: Part, crs: str | int | None, setting: str = "") -> gpd.GeoDataFrame:
    """A layer's features in WGS 84, less the empty ones. `crs` serves one that states none."""
    features = read_layer(part.path, part.layer, part)
    if not isinstance(features, gpd.GeoDataFrame):
        raise InputError(f"{part}: holds no geometry.")
    features = features[~shapely.is_missing(features.geometry.to_numpy()) & ~features.is_empty]
    in_degrees = features.empty or _could_be_degrees(features.total_bounds)
    # GDAL takes any GeoJSON for degrees, whatever its numbers are.
    if features.crs is None or (features.crs.is_geographic and not in_degrees):
        if crs is None and not in_degrees:
            problem = f"{part}: states no coordinate system and is not in degrees"
            if setting:
                raise AmbiguousError(problem, setting, example="EPSG:2263")
            raise InputError(f"{problem}. Save it with one.")
        features = features.set_crs(parse_crs(crs or 4326), allow_override=True)
    return features.to_crs(4326)


def _could_be_degrees(bounds: Any) -> bool:
    west, south, east, north = bounds
    return bool(max(abs(west), abs(east)) <= 180 and max(abs(south), abs(north)) <= 90)


def layers_of(parts: list[Part], geometry: str) -> list[Part]:
    """The parts that may hold this type of geometry."""
    return [p for p in parts if p.kind in ("gis", "parquet") and p.may_hold(geometry)]


def read_polygons(path: Path) -> gpd.GeoDataFrame:
    """A file's polygons and their attributes, in WGS 84."""
    with parts_of(path, otherwise="gis") as parts:
        if len(layers := layers_of(parts, "Polygon")) > 1:
            raise InputError(
                f"{path}: has several layers of polygons ({named(layers)}). "
                "Save the one that you mean as a file of its own."
            )
        features = read_in_degrees((layers or parts)[0], None)
    polygons = features[features.geom_type.str.endswith("Polygon")]
    if polygons.empty:
        raise InputError(f"{path}: holds no polygons.")
    shapes = polygons.geometry.make_valid().to_numpy()
    return gpd.GeoDataFrame(
        polygons.drop(columns=polygons.geometry.name), geometry=shapes, crs=4326
    )


def as_points(table: pd.DataFrame) -> gpd.GeoDataFrame:
    points = gpd.points_from_xy(table["longitude"], table["latitude"])
    return gpd.GeoDataFrame(table, geometry=points, crs=4326)


def write_geoparquet(table: pd.DataFrame, path: Path) -> None:
    as_points(table).to_parquet(path, index=False)
