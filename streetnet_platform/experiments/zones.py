"""Predictions summarised over the user's own polygons, such as wards or beats."""

from collections.abc import Mapping
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.sparse import csr_array

from streetnet_platform.crimes.table import in_type_order
from streetnet_platform.errors import InputError
from streetnet_platform.sources.tables.gis import read_polygons

ZONES_FILE = "zones.parquet"
STREET_ZONES_FILE = "street-zones.parquet"
RECORD_COLUMNS = ["type", "latitude", "longitude"]
# About 1 mm: above floating-point error, and below the precision of any position.
BORDER_OFFSET_DEG = 1e-8
# In radians. None is parallel to a meridian, a parallel or a diagonal.
BORDER_OFFSET_ANGLES = 1 + np.pi / 4 * np.arange(8)


def read_zones(path: Path) -> gpd.GeoDataFrame:
    """Read the polygons in `path`, with `zone_` prefixed to the name of each attribute."""
    zones = read_polygons(path).reset_index(drop=True)
    return zones.rename(columns=lambda name: name if name == "geometry" else f"zone_{name}")


def compute_zone_membership(zones: gpd.GeoDataFrame, points: pd.DataFrame) -> csr_array:
    """Return a sparse boolean array of shape (zone_count, point_count), in row order.

    A point belongs to every zone that contains it. A point on a border is tested at a small
    offset, so it belongs only to the zones on one side: adjacent zones count it once.

    Args:
        zones: Polygons in WGS 84. They may overlap and leave gaps.
        points: A table with `longitude` and `latitude`. In a streets table, these are midpoints.
    """
    polygons = zones.geometry.to_numpy()
    shapely.prepare(polygons)
    positions = points[["longitude", "latitude"]].to_numpy(float)
    zone_indices, point_indices = shapely.STRtree(shapely.points(positions)).query(
        polygons, predicate="dwithin", distance=BORDER_OFFSET_DEG
    )
    is_member = np.zeros(len(point_indices), bool)
    # On an outer border, an offset can leave every zone. Those points try the next angle.
    for angle in BORDER_OFFSET_ANGLES:
        is_pending = ~np.isin(point_indices, point_indices[is_member])
        offset = BORDER_OFFSET_DEG * np.array([np.cos(angle), np.sin(angle)])
        is_member[is_pending] = shapely.contains_xy(
            polygons[zone_indices[is_pending]], positions[point_indices[is_pending]] + offset
        )
    indices = zone_indices[is_member], point_indices[is_member]
    return csr_array((is_member[is_member], indices), shape=(len(zones), len(points)))


def count_records_by_zone(zones: gpd.GeoDataFrame, crimes: pd.DataFrame) -> pd.DataFrame:
    """Count the `crimes` with a true position in `zones`: a row per zone, a column per type."""
    records = _join_zones(crimes.loc[crimes["true_position"], RECORD_COLUMNS], zones)
    counts = pd.crosstab(records["zone"], records["type"])
    return counts.reindex(range(len(zones)), fill_value=0)[in_type_order(counts.columns)]


def average_images_by_zone(zones: gpd.GeoDataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """Return a row per zone with `n_images` and the mean shares and predictions of `images`."""
    groups = _join_zones(images, zones).filter(regex="^(zone$|share_|predicted_)").groupby("zone")
    image_counts = groups.size().reindex(range(len(zones)), fill_value=0)
    return image_counts.to_frame("n_images").join(groups.mean())


def summarise_zones(
    path: Path, crimes: pd.DataFrame, predictions: Mapping[str, pd.DataFrame | None]
) -> gpd.GeoDataFrame:
    """A row per zone and model: the zone's own columns, its recorded counts, and mean shares.

    `recorded_*` counts every record inside the zone. `share_*` is the mean label of its images,
    which is what `predicted_*` should match.
    """
    zones = read_zones(path)
    if (counts := count_records_by_zone(zones, crimes)).empty:
        raise InputError(f"{path}: no record lies in any of these zones. Are they another city's?")
    zones = zones.assign(zone=zones.index).join(counts.add_prefix("recorded_"))
    tables = [
        zones.assign(model=model, split=images["split"].iloc[0]).join(
            average_images_by_zone(zones, images)
        )
        for model, images in predictions.items()
        if images is not None
    ]
    return pd.concat(tables or [zones], ignore_index=True)


def streets_by_zone(path: Path, streets: pd.DataFrame) -> gpd.GeoDataFrame:
    """Aggregate `streets` over the zones in `path`, and return a row per zone.

    A street belongs to every zone that contains its midpoint, and is flagged if any type flags it.
    `part_of_*` are shares of the whole city: the streets that have a forecast or are in a zone.
    """
    zones = read_zones(path)
    if not (membership := compute_zone_membership(zones, streets)).nnz:
        raise InputError(f"{path}: no street lies in any of these zones. Are they another city's?")

    def sum_by_zone(table: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            membership @ table.astype(float).fillna(0).to_numpy(), None, table.columns
        )

    recorded, forecast = (streets.filter(regex=f"^{name}_") for name in ("recorded", "forecast"))
    is_in_city = forecast.notna().any(axis=1) | (membership.sum(axis=0) > 0) | forecast.empty
    is_flagged = streets.filter(regex="^flagged_").fillna(False).any(axis=1).astype(bool)
    amounts = pd.DataFrame(
        {
            "part_of_length": streets["length_m"] * is_in_city,
            "part_of_flagged": streets["length_m"] * is_flagged,
            "part_of_records": recorded.sum(axis=1),
        }
    )
    tables = [
        sum_by_zone(recorded).astype(int).add_prefix("street_"),
        sum_by_zone(forecast),
        sum_by_zone(amounts) / amounts.sum().clip(lower=1e-9),
    ]
    if "unfamiliar" in streets:
        is_familiar = streets["unfamiliar"].eq(False).fillna(False).astype(bool)
        street_counts = sum_by_zone(
            pd.DataFrame({"n_familiar": is_familiar, "n_unfamiliar": streets["unfamiliar"]})
        ).astype(int)
        # Each estimate is of a circle around its street, so they are averaged and not added.
        estimates = streets.filter(regex="^estimate_(?!low_|high_)").where(is_familiar, axis=0)
        tables += [street_counts, sum_by_zone(estimates).div(street_counts["n_familiar"], axis=0)]
    return zones.assign(zone=zones.index).join(pd.concat(tables, axis=1))


def zone_names(zones: pd.DataFrame) -> pd.Series:
    """From the likeliest of the zones' own columns."""
    own = [column for column in zones if column.startswith("zone_")]
    return zones[next((c for c in own if "name" in c.lower()), own[0] if own else "zone")]


def _join_zones(points: pd.DataFrame, zones: gpd.GeoDataFrame) -> pd.DataFrame:
    """Return a row of `points` for each zone that it belongs to, with the zone's row as `zone`."""
    zone_indices, point_indices = compute_zone_membership(zones, points).nonzero()
    return points.iloc[point_indices].assign(zone=zone_indices.astype(int)).reset_index(drop=True)
