from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from scipy.spatial.distance import pdist
from support import FRAME, degrees

from streetnet_platform.crimes.area import Area
from streetnet_platform.errors import InputError
from streetnet_platform.settings.cities import RoadSettings, ViewpointSettings
from streetnet_platform.streets.roads import read_roads
from streetnet_platform.streets.snapping import snap
from streetnet_platform.streets.updates import update_viewpoints
from streetnet_platform.streets.viewpoints import off_perpendicular_deg, sample_viewpoints

ANYWHERE = Area(None, "America/Chicago")
EXACT = ViewpointSettings(samples_per_crime=1, sigma_m=1e-6)
STRAIGHT = shapely.LineString([(0, 0), (2000, 0)])


def features(*lines, **columns):
    return gpd.GeoDataFrame(columns, geometry=list(lines), crs=FRAME.projection.crs)


def roads(*lines, settings=None, **columns):
    features(*lines, **columns).to_crs(4326).to_file("roads.gpkg")
    return read_roads([Path("roads.gpkg")], settings or RoadSettings(), ANYWHERE).segments


def crimes(xy_m):
    time = pd.Timestamp("2020-01-01", tz="UTC")
    return pd.DataFrame(degrees(xy_m)).assign(time=time, true_position=True)


def metres(viewpoints):
    return FRAME.to_metres(viewpoints["latitude"], viewpoints["longitude"])


def headings(network, point):
    views = sample_viewpoints(network, crimes([point]), EXACT, 100)
    return sorted(views["heading_deg"].round() % 360)


@given(st.integers(0, 10_000), st.sampled_from([5.0, 50.0, 400.0]))
def test_snapping_agrees_with_shapely(seed, reach_m):
    rng = np.random.default_rng(seed)
    starts = rng.uniform(-500, 500, (30, 2))
    segments = np.hstack([starts, starts + rng.normal(0, rng.choice([3, 300], (30, 1)), (30, 2))])
    points = rng.uniform(-600, 600, (300, 2))
    network = shapely.multilinestrings(shapely.linestrings(segments.reshape(-1, 2, 2)))
    distance_m = shapely.distance(shapely.points(points), network)
    snapped = snap(points, segments, reach_m)
    assert (snapped.found == (distance_m <= reach_m)).all()
    moved_m = np.hypot(*(snapped.xy_m - points[snapped.found]).T)
    assert moved_m == pytest.approx(distance_m[snapped.found], abs=1e-4)
    assert (shapely.distance(shapely.points(snapped.xy_m), network) < 1e-6).all()


def test_headings_follow_the_local_direction_of_a_bent_road():
    bent = roads(shapely.LineString([(0, 0), (0, 100), (100, 100)]))
    assert headings(bent, (5, 30)) == [90, 270]
    assert headings(bent, (70, 95)) == [0, 180]


def test_on_a_curve_views_look_along_the_radius():
    circle = roads(shapely.Point(0, 0).buffer(300, quad_segs=180).boundary)
    points = np.random.default_rng(0).normal(0, 250, (2000, 2))
    views = sample_viewpoints(circle, crimes(points), ViewpointSettings(), 1000)
    x, y = metres(views).T
    assert len(views) > 100
    assert np.hypot(x, y) == pytest.approx(300, abs=0.01)
    assert np.abs(np.sin(np.radians(views["heading_deg"]) - np.arctan2(x, y))).max() < 0.006


def test_a_crime_on_a_junction_gives_one_place_whatever_the_file_order():
    lines = [shapely.LineString([(0, 0), end]) for end in ((100, 0), (0, 100))]
    first, second = headings(roads(*lines), (-3, -3)), headings(roads(*lines[::-1]), (-3, -3))
    assert first == second
    assert first in ([0, 180], [90, 270])


def test_parts_of_a_line_are_not_joined():
    parts = roads(shapely.MultiLineString([[(0, 0), (100, 0)], [(500, 0), (500, 100)]]))
    assert headings(parts, (300, 0)) == []
    assert headings(parts, (490, 50)) == [90, 270]


@pytest.mark.parametrize("placement", ["crimes", "even"])
def test_a_road_under_two_names_gives_one_set_of_viewpoints(placement):
    settings = ViewpointSettings(placement=placement)
    records = crimes([(x, 0) for x in range(0, 2000, 50)])
    twice = roads(STRAIGHT, STRAIGHT.reverse(), name=["Main St", "US 1"])
    pd.testing.assert_frame_equal(
        sample_viewpoints(twice, records, settings, 1000),
        sample_viewpoints(roads(STRAIGHT), records, settings, 1000),
    )


def test_headings_are_from_true_north_far_from_the_frames_centre():
    lines = [shapely.LineString([(lon, 69.0), (lon, 69.01)]) for lon in (18, 18.01, 21)]
    gpd.GeoDataFrame(geometry=lines, crs=4326).to_file("north.gpkg")
    network = read_roads([Path("north.gpkg")], RoadSettings(), Area(None, "UTC")).segments
    record = pd.DataFrame({"latitude": [69.005], "longitude": [21.0]})
    views = sample_viewpoints(network, record, EXACT, 10)
    assert sorted(views["heading_deg"]) == pytest.approx([90, 270], abs=0.01)


def test_spacing_cap_and_compass():
    records = crimes(np.random.default_rng(0).uniform((0, -40), (2000, 40), (500, 2)))
    views = sample_viewpoints(roads(STRAIGHT), records, ViewpointSettings(headings="compass"), 102)
    assert len(views) == 100
    assert set(views.groupby("place")["heading_deg"].agg(tuple)) == {(0, 90, 180, 270)}
    assert pdist(metres(views)[::4]).min() >= 20


def test_even_spacing_reaches_streets_with_no_crime():
    views = sample_viewpoints(roads(STRAIGHT), crimes([]), ViewpointSettings(placement="even"), 999)
    assert np.diff(np.sort(metres(views)[::2, 0])) == pytest.approx(20.4, abs=0.1)
    assert len(views) == 2 * 98


def test_the_perpendicular_check_can_fail():
    network = roads(STRAIGHT)
    views = sample_viewpoints(network, crimes([(500, 5)]), EXACT, 10)
    assert off_perpendicular_deg(views, network).max() < 0.01
    turned = views.assign(heading_deg=views["heading_deg"] + 7)
    assert off_perpendicular_deg(turned, network) == pytest.approx(7, abs=0.01)
    assert (off_perpendicular_deg(views.assign(latitude=41.91), network) == 90).all()


def test_updates_keep_viewpoints_and_sample_only_new_records():
    network, folder = roads(STRAIGHT), Path()
    old = crimes([(x, 0) for x in range(0, 1000, 10)])
    new = crimes([(x, 0) for x in range(1500, 2000, 10)])

    def update(records):
        caps = {"max_images": 20, "max_new_images": 6}
        views = update_viewpoints(network, records, EXACT, **caps, earlier=folder, out=folder)
        return views.drop(columns="new")

    first = update(old)
    pd.testing.assert_frame_equal(update(old[::-1]), first)
    second = update(pd.concat([new, old]))
    pd.testing.assert_frame_equal(second[:20], first)
    assert len(second) == 26
    assert (metres(second)[20:, 0] > 1400).all()


def test_records_at_the_precinct_house_place_no_viewpoints():
    records = crimes([(100, 0), (900, 0)]).assign(true_position=[True, False])
    views = update_viewpoints(
        roads(STRAIGHT), records, EXACT, max_images=9, max_new_images=0, earlier=Path(), out=Path()
    )
    assert metres(views)[:, 0] == pytest.approx([100, 100], abs=0.01)


def test_motorways_ramps_and_tunnels_are_left_out():
    lines = [shapely.LineString([(0, y), (100, y)]) for y in range(0, 400, 100)]
    columns = {
        "MTFCC": ["S1400", "S1100", "S1630", "S1400"],
        "FULLNAME": ["Tunlaw Rd", "I- 395", None, "12th Street Tunl"],
    }
    assert roads(*lines, **columns)["start_latitude"].tolist() == [pytest.approx(41.9)]
    assert len(roads(*lines, settings=RoadSettings(exclude={"mtfcc": "S1100"}), **columns)) == 3


def test_roads_in_feet_with_heights_gaps_and_no_crs():
    untidy = features(shapely.force_3d(STRAIGHT, 9), None, shapely.LineString()).to_crs(3435)
    untidy.to_file("roads.shp")
    Path("roads.prj").unlink()
    with pytest.raises(InputError, match=r"roads\.shp: .*roads\.crs"):
        read_roads([Path("roads.shp")], RoadSettings(), ANYWHERE)
    found = read_roads([Path("roads.shp")], RoadSettings(crs=3435), ANYWHERE).segments
    assert Geod(ellps="WGS84").inv(*found.iloc[0, :4])[2] == pytest.approx(2000, abs=0.01)
