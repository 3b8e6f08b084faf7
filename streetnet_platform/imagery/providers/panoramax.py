"""Panoramax, the open federation of street imagery. It needs no key."""

from datetime import datetime
from typing import Any

import pandas as pd
from PIL import Image
from pydantic import BaseModel, Field

from streetnet_platform.common.arrays import Floats
from streetnet_platform.imagery.providers.captures import Capture, is_plausible
from streetnet_platform.imagery.providers.crowdsourced import (
    GONE,
    BoxQuery,
    CrowdsourcedProvider,
    Point,
    bbox,
    read_entries,
)
from streetnet_platform.sources.web import Reply

STANDARD_WIDTH_PX = 2048
# It allows few requests and cuts a reply only at its limit, so places are searched cell by cell.
CELL_DEG = 0.005


class _Asset(BaseModel):
    href: str


class _Properties(BaseModel):
    captured: datetime | None = Field(None, alias="datetime")
    azimuth: int | float | None = Field(None, alias="view:azimuth")
    lens: dict[str, Any] | None = Field(None, alias="pers:interior_orientation")
    author: str | None = Field(None, alias="geovisio:producer")
    license: str | None = None


class _Picture(BaseModel):
    id: str
    geometry: Point
    properties: _Properties
    assets: dict[str, _Asset] | None = None


class _Search(BaseModel):
    features: list[dict[str, Any]]


class PanoramaxProvider(CrowdsourcedProvider):
    service = "Panoramax"
    default_url = "https://api.panoramax.xyz/api"
    rate_hz = 10  # it states no limit, and runs on donated servers

    def requests_to_download(self, images: pd.DataFrame) -> int:
        return int(images["place"].nunique())

    def search_area(self, viewpoints: pd.DataFrame) -> pd.Series:
        cells = (viewpoints[["longitude", "latitude"]] // CELL_DEG).astype(int)
        return cells["longitude"] * 100_000 + cells["latitude"]

    def extent(self, points: Floats) -> tuple[Floats, Floats]:
        corner = points[0] // CELL_DEG * CELL_DEG
        return corner, corner + CELL_DEG

    def list_box(self, query: BoxQuery) -> list[Capture | str]:
        def read(reply: Reply) -> list[Capture | str]:
            features = reply.require_success().json(_Search).features
            return read_entries(features, _Picture, self._capture)

        params = {"bbox": bbox(query.box), "limit": query.limit}
        return self.web.get(f"{self.url}/search", read, params, patience=query.patience)

    def original(self, capture: Capture, size_px: int) -> Image.Image:
        order = ("sd", "hd") if 2 * size_px <= STANDARD_WIDTH_PX else ("hd", "sd")
        url = next(capture.detail[name] for name in order if name in capture.detail)
        return self.get_picture(url, size_px, gone=GONE)[0]

    def _capture(self, picture: _Picture) -> Capture | None:
        about, assets = picture.properties, picture.assets or {}
        links: dict[str, str] = {
            name: asset.href for name, asset in assets.items() if name in ("sd", "hd")
        }
        if not links or about.azimuth is None or about.captured is None:
            return None
        if not is_plausible(about.captured):
            return None
        author = about.author or "an unnamed contributor"
        return Capture(
            id=picture.id,
            latitude=picture.geometry.coordinates[1],
            longitude=picture.geometry.coordinates[0],
            captured=about.captured.isoformat(),
            compass_deg=about.azimuth,
            panorama=(about.lens or {}).get("field_of_view") == 360,
            credit=f"{author} on Panoramax, {about.license or 'licence not stated'}",
            link=f"{self.url}/pictures/{picture.id}",
            detail=links,
        )
