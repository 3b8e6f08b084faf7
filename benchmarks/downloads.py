"""Downloads from a slow fake of Mapillary, and cutting views out of panoramas."""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import pandas as pd
import py360convert
from PIL import Image

from benchmarks.harness import DATA, Comparison, timed
from streetnet_platform.imagery.panorama import perspective_view
from streetnet_platform.imagery.photos import encode_jpeg, open_photo
from streetnet_platform.imagery.provider import create_provider
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.cities import CitySettings

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fakes.imagery import TOKEN, MapillaryServer, Shot

LATENCY_S, CONNECTIONS, PANORAMAS, SIZE_PX = 0.1, 32, 1280, 224


def run() -> Iterator[Comparison]:
    yield _crops(1024, 224)
    yield _crops(4096, 640)
    yield _download()


def _panorama(width: int, first: int = 0) -> Image.Image:
    """Four real photos side by side: as costly to decode as a real panorama."""
    paths = [DATA / f"photos/raleigh/{number:05d}.jpg" for number in range(first, first + 4)]
    return Image.fromarray(np.hstack([Image.open(path) for path in paths])).resize(
        (width, width // 2)
    )


def _crops(width: int, size_px: int) -> Comparison:
    pixels = np.asarray(_panorama(width))
    yaws_deg = np.random.default_rng(0).uniform(-180, 180, 100).tolist()
    # Its field of view runs between the outer pixels' centres, and ours between their edges.
    fov_deg = 2 * float(np.degrees(np.arctan(1 - 1 / size_px)))
    ours_s, ours = timed(lambda: [perspective_view(pixels, yaw, size_px) for yaw in yaws_deg])
    peer_s, theirs = timed(
        lambda: [py360convert.e2p(pixels, fov_deg, yaw, 0, (size_px, size_px)) for yaw in yaws_deg]
    )
    assert np.abs(np.subtract(ours, theirs, dtype=np.int16)).mean() < 0.5
    work = f"Cut 100 views of {size_px} px from a {width} px panorama"
    return Comparison(work, "py360convert", ours_s, peer_s, 5)


def _serve(places: pd.DataFrame, pipe: Connection) -> None:
    shots = [
        Shot(str(n), row.latitude, row.longitude, jpeg=encode_jpeg(_panorama(1024, n)))
        for n, row in enumerate(places.itertuples())
    ]
    with MapillaryServer(shots) as fake:
        fake.latency_s = LATENCY_S
        pipe.send(fake.url)
        pipe.recv()


def _download() -> Comparison:
    os.environ["MAPILLARY_TOKEN"] = TOKEN
    places = pd.DataFrame({"latitude": 38.9 + 3e-4 * np.arange(PANORAMAS), "longitude": -77.0})
    views = places.assign(place=places.index.astype(str)).merge(
        pd.DataFrame({"heading_deg": [90.0, 270.0], "road_deg": 0.0}), how="cross"
    )
    here, there = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(
        target=_serve, args=(places, there), daemon=True
    )
    server.start()
    imagery = {"provider": "mapillary", "url": here.recv(), "size_px": SIZE_PX}
    network = {"connections": CONNECTIONS, "requests_per_second": 10_000}
    city = CitySettings.model_validate({"timezone": "UTC", "imagery": imagery, "network": network})
    with tempfile.TemporaryDirectory() as home:
        provider = create_provider("bench", city, Home(Path(home)))
        images = provider.find(views, None).images
        started = time.perf_counter()
        fetched = sum(result.jpeg is not None for result in provider.fetch(images))
        ours_s = time.perf_counter() - started
    here.send("stop")
    assert fetched > 0.99 * len(views)

    jpeg = encode_jpeg(_panorama(1024))
    decode_s, _ = timed(lambda: [open_photo(jpeg, 512) for _ in range(50)])
    limits_s = {
        "latency": provider.requests_to_download(images) * LATENCY_S / CONNECTIONS,
        "decoding": decode_s / 50 * PANORAMAS / (os.cpu_count() or 1),
    }
    limit = max(limits_s, key=limits_s.__getitem__)
    work = f"Download {PANORAMAS:,} panoramas, 100 ms latency, 32 connections"
    return Comparison(work, f"the limit set by {limit}", ours_s, limits_s[limit], 0.8)
