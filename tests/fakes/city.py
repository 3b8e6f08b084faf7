"""A small city that is published through fake portals, with a panorama every 20 m."""

import json
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from support import Project

from fakes.imagery import MapillaryServer, Shot
from fakes.portals import ArcGisServer
from streetnet_platform.common.geometry import LocalFrame

FRAME = LocalFrame(38.9, -77.0)
SETTINGS = """
[cities.dc]
preset = "dc"
radii_ft = {radii_ft}
label_window = "latest"
crimes.portal = {{ url = "{portal}/MapServer", since = {since}, until = {until} }}
roads.portal.url = "{portal}/MapServer/163"
boundary_portal.url = "{portal}/MapServer/10"
imagery = {{ url = "{mapillary}", size_px = 32, max_images = {max_images}, max_new_images = 20 }}
network = {{ first_wait_s = 0.01, requests_per_second = 5000, attempts = 12, timeout_s = 60 }}

[forecast]
enabled = false

[ranking]
counts = false
models = ["rls-hog"]
rls-hog.image_px = 16
"""


def crimes(month, count, seed):
    rng = np.random.default_rng(seed)
    latitude, longitude = FRAME.to_degrees(rng.uniform(0, 1200, (count, 2)))
    start = pd.Timestamp(month, tz="America/New_York").timestamp()
    return pd.DataFrame(
        {
            "CCN": [f"{seed}-{number}" for number in range(count)],
            "REPORT_DAT": (1000 * (start + rng.uniform(0, 27 * 86_400, count))).astype(int),
            "OFFENSE": rng.choice(["THEFT/OTHER", "ROBBERY", "BURGLARY"], count),
            "LATITUDE": latitude,
            "LONGITUDE": longitude,
        }
    )


def shots_along(roads, spacing_m):
    lines = roads.to_crs(FRAME.projection.crs).segmentize(spacing_m)
    points = lines.to_crs(4326).get_coordinates().drop_duplicates().to_numpy()
    return [Shot(str(n), lat, lon, compass_deg=n * 37 % 360) for n, (lon, lat) in enumerate(points)]


@dataclass
class LiveCity:
    project: Project
    portal: ArcGisServer
    mapillary: MapillaryServer

    def publish(self, rows):
        name, table = self.portal.layers[7]
        self.portal.layers[7] = name, pd.concat([table, rows])


@contextmanager
def live_city(folder, layers=None, **settings):
    """`layers` replace the made-up records (7), roads (163) and boundary (10)."""
    if layers is None:
        streets = [shapely.LineString([(0, y), (1200, y)]) for y in range(0, 1201, 150)]
        shapes = gpd.GeoDataFrame(geometry=[shapely.box(-99, -99, 1299, 1299), *streets])
        shapes = shapes.set_crs(FRAME.projection.crs).to_crs(4326)
        months = [crimes(f"2024-0{month}", 900, month) for month in (1, 2, 3)]
        layers = {
            7: ("Crime Incidents - 2024", pd.concat(months)),
            8: ("Crime Incidents - Last 30 Days", months[-1]),
            163: ("Roadway Block", shapes[1:]),
            10: ("Boundary", shapes[:1]),
        }
    defaults = {"radii_ft": [250], "since": "2024-01-01", "until": "2024-06-30", "max_images": 160}
    with ExitStack() as stack:
        portal = stack.enter_context(ArcGisServer(layers))
        mapillary = stack.enter_context(MapillaryServer(shots_along(layers[163][1], 20)))
        folder.mkdir(exist_ok=True)
        project = Project(folder)
        urls = {"portal": portal.url, "mapillary": mapillary.url}
        project.config.write_text(SETTINGS.format(**urls, **defaults | settings))
        yield LiveCity(project, portal, mapillary)


def data_versions(project, *keys):
    return {k: json.loads((project.asset(k) / ".stamp.json").read_text())["version"] for k in keys}
