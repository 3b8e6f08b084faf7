"""Downloads roads and boundaries, from a portal or from the US Census's TIGER/Line files."""

import io
import zipfile
from http import HTTPStatus
from pathlib import Path

import pandas as pd

from streetnet_platform.common.files import write_json
from streetnet_platform.settings.cities import CitySettings, NetworkSettings, PortalSettings
from streetnet_platform.sources.portals.clients import open_portal
from streetnet_platform.sources.tables.gis import read_polygons
from streetnet_platform.sources.web import RefusedError, Reply, TransientError, Web

BOUNDARY_FILE = "boundary.geojson"
CENSUS_RATE_HZ = 2


def download_roads(city: CitySettings, out: Path) -> None:
    if city.roads.portal:
        _save_features(city.roads.portal, city.network, out / "roads.geojson")
    for county in city.roads.counties:
        (out / f"{county}.zip").write_bytes(tiger_file(city, "ROADS", county))


def download_boundary(city: CitySettings, out: Path) -> None:
    if city.boundary_portal:
        _save_features(city.boundary_portal, city.network, out / BOUNDARY_FILE)
        return
    # A state's county subdivisions are a far smaller file than the nation's counties.
    parts = []
    for state in sorted({county[:2] for county in city.roads.counties}):
        (path := out / f"{state}.zip").write_bytes(tiger_file(city, "COUSUB", state))
        subdivisions = read_polygons(path)
        parts.append(subdivisions[(state + subdivisions["COUNTYFP"]).isin(city.roads.counties)])
        path.unlink()
    pd.concat(parts)[["geometry"]].to_file(out / BOUNDARY_FILE)


def tiger_url(city: CitySettings, theme: str, code: str) -> str:
    year = city.roads.tiger_year
    folder = f"{city.roads.tiger_url.rstrip('/')}/TIGER{year}/{theme}"
    return f"{folder}/tl_{year}_{code}_{theme.lower()}.zip"


def require_census_file(reply: Reply) -> Reply:
    if reply.status == HTTPStatus.FORBIDDEN:
        raise RefusedError(
            "HTTP 403. It sometimes turns programs away. Download the file in a browser, and name "
            "it in roads.files in place of roads.counties"
        )
    return reply if reply.status == HTTPStatus.PARTIAL_CONTENT else reply.require_success()


def tiger_file(city: CitySettings, theme: str, code: str) -> bytes:
    def read(reply: Reply) -> bytes:
        if not zipfile.is_zipfile(io.BytesIO(require_census_file(reply).content)):
            raise TransientError(f"a reply that is not a whole zip file: {reply.text[:80]}")
        return reply.content

    with Web("The Census server", city.network, CENSUS_RATE_HZ) as web:
        return web.get(tiger_url(city, theme, code), read)


def _save_features(settings: PortalSettings, network: NetworkSettings, path: Path) -> None:
    portal = open_portal(settings, network)
    with portal.web:
        features = [feature for layer in portal.layers() for feature in portal.features(layer)]
    write_json(path, {"type": "FeatureCollection", "features": features}, indent=None)
