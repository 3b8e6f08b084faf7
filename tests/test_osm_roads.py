"""OpenStreetMap's roads, as its several exporters save them."""

import shutil
from pathlib import Path

import geopandas as gpd
import pytest
import shapely

from streetnet_platform.crimes.area import Area
from streetnet_platform.errors import InputError
from streetnet_platform.settings.cities import RoadSettings
from streetnet_platform.sources.tables.gis import read_polygons
from streetnet_platform.streets.roads import read_roads


def lines(**columns):
    """Line n lies at latitude 41 + n."""
    count = len(next(iter(columns.values())))
    shapes = [shapely.LineString([(-87.64, 41 + n), (-87.63, 41 + n)]) for n in range(count)]
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=4326)


def streets(name, **settings):
    roads = read_roads([Path(name)], RoadSettings(**settings), Area(None, "America/Chicago"))
    return (roads.segments["start_latitude"] - 41).tolist(), roads


@pytest.mark.parametrize(
    ("columns", "kept"),
    [
        ({"fclass": ["residential", "motorway", "footway", "track_grade2", "primary_link"]}, [0]),
        ({"highway": ["residential", None, "proposed", "service"]}, [0, 3]),
        ({"highway": ["['footway', 'steps']", "['footway', 'residential']", "path;steps"]}, [1]),
        ({"highway": ["primary"] * 3, "tunnel": ["", "['yes', 'building_passage']", "no"]}, [0, 2]),
        ({"highway": ["N", None, "Y"], "type": ["ST", "AVE", "PATH"]}, [0, 1, 2]),
    ],
)
def test_only_streets_are_kept(columns, kept):
    lines(**columns).to_file("roads.gpkg")
    found, roads = streets("roads.gpkg")
    assert found == kept
    assert sum(roads.excluded.values()) == len(lines(**columns)) - len(kept)


def test_lists_that_are_real_lists_and_the_users_own_rule():
    lines(highway=[["footway", "steps"], ["service"], ["primary"]]).to_parquet("roads.parquet")
    assert streets("roads.parquet")[0] == [1, 2]
    assert streets("roads.parquet", exclude={"highway": ["steps", "service"]})[0] == [2]


def test_the_layer_of_streets_is_found_beside_nodes_and_railways():
    lines(osmid=[1]).set_geometry([shapely.Point(-87, 41)], crs=4326).to_file(
        "a.gpkg", layer="nodes"
    )
    lines(highway=["primary"]).to_file("a.gpkg", layer="edges")
    assert streets("a.gpkg")[0] == [0]
    Path("free").mkdir()
    lines(fclass=["primary"]).to_file("free/gis_osm_roads_free_1.shp")
    lines(name=["a", "b"]).to_file("free/railroads.shp")
    found, roads = streets(shutil.make_archive("free", "zip", "free"))
    assert (found, roads.unread_layers) == ([0], ["free.zip/railroads.shp"])


def test_layers_that_names_do_not_tell_apart_are_refused_by_name():
    for name, count in (("first", 1), ("second", 2)):
        lines(name=["a"] * count).to_file("a.gpkg", layer=name)
        lines(name=["a"]).set_geometry([shapely.box(0, 0, 1, 1)], crs=4326).to_file(
            "b.gpkg", layer=name
        )
    with pytest.raises(InputError, match=r'roads\.layer to "first" or "second"'):
        streets("a.gpkg")
    assert streets("a.gpkg", layer="second")[0] == [0, 1]
    with pytest.raises(InputError, match=r"several layers of polygons \(first, second\)"):
        read_polygons(Path("b.gpkg"))


def test_an_openstreetmap_file_with_tags_that_gdal_lumps_together():
    tags = [
        'highway" v="residential',
        'waterway" v="river',
        'highway" v="primary"/><tag k="tunnel" v="yes',
    ]
    nodes = (f'<node id="{n + 1}" lat="{41 + n // 2}" lon="-87.6{n % 2}"/>' for n in range(6))
    ways = (
        f'<way id="{n + 1}"><nd ref="{2 * n + 1}"/><nd ref="{2 * n + 2}"/><tag k="{tag}"/></way>'
        for n, tag in enumerate(tags)
    )
    Path("a.osm").write_text("\n".join(['<osm version="0.6">', *nodes, *ways, "</osm>"]))
    found, roads = streets("a.osm")
    assert (found, roads.excluded) == ([0], {"highway none": 1, "tunnel yes": 1})
