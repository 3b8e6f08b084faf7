"""`python -m benchmarks.search`: finding panoramas among three million images of a fake Mapillary.

The images are generated along DC's real roads, far more densely on some than on others. The fake
cuts a reply at 1,935 rows, and searches by a raw position that is some metres from the true one.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from benchmarks.harness import dc_roads
from streetnet_platform.imagery.provider import create_provider
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.cities import CitySettings, ViewpointSettings
from streetnet_platform.streets.roads import in_metres
from streetnet_platform.streets.viewpoints import sample_viewpoints

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fakes.imagery import TOKEN, MapillaryServer, Shot

IMAGES, VIEWS, PANORAMA_SHARE, REACH_M = 3_000_000, 20_000, 0.2, 15


class Rows:
    """Shots that are made only as they are read."""

    def __init__(self, table: np.ndarray, rows: np.ndarray) -> None:
        self.table, self.rows = table, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Shot]:
        for row in self.rows.tolist():
            raw_lat, raw_lon, lat, lon, compass_deg, panorama = self.table[row].tolist()
            computed = {
                "computed_geometry": {"type": "Point", "coordinates": [lon, lat]},
                "computed_compass_angle": compass_deg,
                "computed_rotation": [1.2345678901234, 0.1234567890123, -0.1234567890123],
                "width": 5760,
                "height": 2880,
            }
            name = str(10**15 + row)
            yield Shot(name, raw_lat, raw_lon, compass_deg, bool(panorama), changes=computed)


class LargeServer(MapillaryServer):
    def __init__(self, table: np.ndarray) -> None:
        super().__init__([])
        self.table = table[np.argsort(table[:, 0])]
        self.latitude, self.longitude = self.table[:, :2].T.copy()

    def in_box(self, request) -> Rows:
        west, south, east, north = map(float, request.query["bbox"].split(","))
        first, past = self.latitude.searchsorted([south, north])
        band = self.longitude[first:past]
        rows = first + np.flatnonzero((west <= band) & (band <= east))
        return Rows(self.table, np.random.default_rng(0).permutation(rows))


def main() -> None:
    rng, roads = np.random.default_rng(0), dc_roads()
    frame, ends_m = in_metres(roads)
    along_m = ends_m[:, 2:] - ends_m[:, :2]
    # Districts, and roads within them, differ in how often they were driven.
    _, district = np.unique(ends_m[:, :2] // 500, axis=0, return_inverse=True)
    busy = rng.lognormal(0, 1, district.max() + 1)[district] * rng.lognormal(0, 1.5, len(roads))
    weights = np.hypot(*along_m.T) * busy
    road = rng.choice(len(roads), IMAGES, p=weights / weights.sum())
    true_m = ends_m[road, :2] + rng.random((IMAGES, 1)) * along_m[road]
    true_m += rng.normal(0, 2, true_m.shape)
    raw_m = true_m + rng.normal(0, 4, true_m.shape)
    compass_deg = np.degrees(np.arctan2(*along_m[road].T)) % 360
    panorama = rng.random(IMAGES) < PANORAMA_SHARE
    columns = (*frame.to_degrees(raw_m), *frame.to_degrees(true_m), compass_deg, panorama)

    views = sample_viewpoints(roads, pd.DataFrame(), ViewpointSettings(placement="even"), VIEWS)
    places = views.drop_duplicates("place")
    places_m = frame.to_metres(places["latitude"], places["longitude"])
    served = KDTree(true_m[panorama]).query(places_m)[0] <= REACH_M

    os.environ["MAPILLARY_TOKEN"] = TOKEN
    with LargeServer(np.column_stack(columns)) as fake, tempfile.TemporaryDirectory() as home:
        imagery = {"provider": "mapillary", "url": fake.url}
        city = CitySettings.model_validate({"timezone": "UTC", "imagery": imagery})
        started = time.perf_counter()
        images = create_provider("dc", city, Home(Path(home))).find(views, None).images
        took_s = time.perf_counter() - started
    images = images[images["reference"].str.contains('"panorama": true')]
    found_m = frame.to_metres(images["latitude"], images["longitude"])
    found = KDTree(found_m).query(places_m[served])[0] <= REACH_M
    print(
        f"{served.sum():,} of {len(places):,} places have a panorama, and {found.mean():.2%} of "
        f"them found one: {len(fake.requests):,} requests, {sum(fake.sent_bytes) / 1e6:,.0f} MB, "
        f"{took_s:.0f} s"
    )
    sys.exit(0 if found.mean() >= 0.99 else "Too few places found their panorama.")


if __name__ == "__main__":
    main()
