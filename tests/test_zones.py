"""Zone membership, and the figures that are aggregated over zones."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from streetnet_platform.experiments.zones import (
    compute_zone_membership,
    streets_by_zone,
    summarise_zones,
)

WEST, EAST, DISTRICT = shapely.box(0, 0, 1, 2), shapely.box(1, 0, 2, 2), shapely.box(0.2, 0, 1, 1)


def create_zones(*polygons):
    return gpd.GeoDataFrame(geometry=list(polygons), crs=4326)


def create_points(positions):
    return pd.DataFrame(positions, columns=["longitude", "latitude"], dtype=float)


def write_zones(*polygons):
    create_zones(*polygons).to_file("zones.geojson")
    return Path("zones.geojson")


@pytest.mark.parametrize("seed", range(5))
def test_a_tiling_counts_each_point_once_including_borders_and_corners(seed):
    rng = np.random.default_rng(seed)
    extent = shapely.box(-87.7, 41.8, -87.6, 41.9)
    sites = shapely.multipoints(rng.uniform((-87.7, 41.8), (-87.6, 41.9), (12, 2)))
    cells = shapely.intersection(
        shapely.get_parts(shapely.voronoi_polygons(sites, extend_to=extent)), extent
    )
    borders = shapely.boundary(cells)[:, None]
    on_borders = shapely.line_interpolate_point(borders, rng.random(20), normalized=True)
    positions = np.vstack([shapely.get_coordinates(shapes) for shapes in (cells, on_borders)])
    membership = compute_zone_membership(create_zones(*cells), create_points(positions))
    assert membership.shape == (12, len(positions))
    assert (membership.sum(axis=0) == 1).all()


def test_overlapping_zones_each_contain_their_points():
    rng = np.random.default_rng(0)
    polygons = shapely.buffer(shapely.points(rng.random((8, 2))), 0.3)
    positions = rng.random((500, 2))
    membership = compute_zone_membership(create_zones(*polygons), create_points(positions))
    expected = shapely.contains_xy(polygons[:, None], *positions.T)
    assert {0, 1, 2} <= set(expected.sum(axis=0))
    assert np.array_equal(membership.toarray(), expected)


def test_records_count_in_each_overlapping_zone():
    crimes = create_points([(0.5, 0.5), (0.5, 1.5), (1, 1.5), (5, 5)])
    crimes = crimes.assign(type="theft", true_position=True)
    table = summarise_zones(write_zones(WEST, DISTRICT, EAST), crimes, {})
    west_count, district_count, east_count = table["recorded_theft"]
    assert (west_count + east_count, district_count) == (3, 1)


def test_shares_are_of_the_whole_city():
    streets = create_points([(0.5, 0.5), (0.5, 1.5), (1.5, 0.5), (1.5, 1.5), (9, 9)]).assign(
        length_m=100.0,
        recorded_theft=[1, 3, 6, 10, None],
        forecast_theft=[0.5, 1, 2, 4, None],  # the last street is outside the city
        flagged_theft=pd.array([True, False, False, True, None], "boolean"),
    )
    table = streets_by_zone(write_zones(WEST, DISTRICT), streets)
    assert table["forecast_theft"].tolist() == [1.5, 0.5]
    assert table["street_recorded_theft"].tolist() == [4, 1]
    assert table["part_of_length"].tolist() == [0.5, 0.25]
    assert table["part_of_records"].tolist() == [0.2, 0.05]
    assert table["part_of_flagged"].tolist() == [0.5, 0.5]


def test_estimates_are_averaged_over_familiar_streets_only():
    streets = create_points([(0.5, 0.5), (0.5, 1), (0.5, 1.5), (0.6, 1.5), (1.5, 1)]).assign(
        length_m=100.0,
        estimate_theft=[2, 4, 90, None, 70],
        unfamiliar=pd.array([False, False, True, None, True], "boolean"),
    )
    table = streets_by_zone(write_zones(WEST, EAST), streets)
    assert table["estimate_theft"].tolist() == pytest.approx([3, np.nan], nan_ok=True)
    assert table[["n_familiar", "n_unfamiliar"]].to_numpy().tolist() == [[2, 1], [0, 1]]
