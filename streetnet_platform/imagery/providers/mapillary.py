"""Mapillary's Graph API."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

import pandas as pd
from PIL import Image
from pydantic import AliasPath, BaseModel, Field, FiniteFloat, ValidationError

from streetnet_platform.imagery.panorama import is_full_sphere
from streetnet_platform.imagery.providers.captures import Capture, is_plausible
from streetnet_platform.imagery.providers.crowdsourced import (
    GONE,
    BoxQuery,
    CrowdsourcedProvider,
    Point,
    bbox,
    read_entries,
)
from streetnet_platform.imagery.providers.service import PICTURE_PATIENCE, UnavailableError
from streetnet_platform.sources.web import (
    RefusedError,
    Reply,
    ThrottledError,
    TransientError,
    secret,
)

TOKEN_VARIABLE = "MAPILLARY_TOKEN"
TOKEN_SOURCE = "A client token is free at https://www.mapillary.com/dashboard/developers"
SEARCH_FIELDS = (
    "captured_at,geometry,computed_geometry,compass_angle,computed_compass_angle,"
    "computed_rotation,is_pano,camera_type,width,height,creator"
)
THUMBNAILS = {"thumb_1024_url": 1024, "thumb_2048_url": 2048, "thumb_original_url": float("inf")}
PANORAMA_TYPES = ("spherical", "equirectangular")
BAD_TOKEN = (190, 368)


class _Status(BaseModel):
    error: dict[str, Any] | None = None


class _Image(BaseModel):
    """Any field may be missing. Computed values are better, where there are any."""

    id: str | int
    captured_at: datetime | None = None  # sent as milliseconds
    geometry: Point | None = None
    computed_geometry: Point | None = None
    compass_angle: int | FiniteFloat | None = None  # negative where it is unknown
    computed_compass_angle: int | FiniteFloat | None = None  # negative to the west of north
    computed_rotation: tuple[FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    is_pano: bool | None = None
    camera_type: str | None = None
    width: int | None = None
    height: int | None = None
    author: str | None = Field(None, validation_alias=AliasPath("creator", "username"))


class _Search(BaseModel):
    data: list[dict[str, Any]]


class MapillaryProvider(CrowdsourcedProvider):
    service = "Mapillary"
    default_url = "https://graph.mapillary.com"
    rate_hz = 150  # it allows 10,000 searches a minute
    # Replies have been seen cut short at an average of 700 rows, far below the limit.
    suspect_rows = 500
    position_error_m = 10

    @cached_property
    def token(self) -> str:
        return secret(TOKEN_VARIABLE, TOKEN_SOURCE)

    def secrets(self) -> Sequence[str]:
        return [self.token]

    def requests_to_download(self, images: pd.DataFrame) -> int:
        return 2 * int(images["place"].nunique())

    def search_area(self, viewpoints: pd.DataFrame) -> pd.Series:
        """A small box around each place, since the reply for a large one is never complete."""
        return viewpoints["place"]

    def list_box(self, query: BoxQuery) -> list[Capture | str]:
        params = {"bbox": bbox(query.box), "fields": SEARCH_FIELDS, "limit": query.limit}
        if query.panoramas_only:
            params["is_pano"] = "true"
        if self.settings.since:
            params["start_captured_at"] = f"{self.settings.since}T00:00:00Z"
        if self.settings.until:
            params["end_captured_at"] = f"{self.settings.until}T23:59:59Z"

        def read(reply: Reply) -> list[Capture | str]:
            return read_entries(_body(reply, _Search).data, _Image, _capture)

        url = f"{self.url}/images"
        return self.web.get(url, read, params, self._authorisation, query.patience)

    def original(self, capture: Capture, size_px: int) -> Image.Image:
        """Thumbnail links expire, so one is asked for just before use, and again if it fails."""
        with suppress(UnavailableError):
            return self._thumbnail(capture, size_px)
        return self._thumbnail(capture, size_px)

    def _thumbnail(self, capture: Capture, size_px: int) -> Image.Image:
        def read(reply: Reply) -> Any:
            if reply.status in (400, 404) and _error(reply).get("code") not in (*BAD_TOKEN, 4):
                raise UnavailableError("deleted, or hidden from this token")
            return _body(reply, dict)

        url, params = f"{self.url}/{quote(capture.id, safe='')}", {"fields": ",".join(THUMBNAILS)}
        links = self.web.get(url, read, params, self._authorisation, PICTURE_PATIENCE)
        # The smallest that is wide enough, else the widest.
        names = [name for name in THUMBNAILS if links.get(name)]
        names = [name for name in names if THUMBNAILS[name] >= 2 * size_px] or names[::-1]
        if not names:
            raise UnavailableError("no picture offered")
        return self.get_picture(links[names[0]], size_px, gone=GONE)[0]

    @property
    def _authorisation(self) -> dict[str, str]:
        return {"Authorization": f"OAuth {self.token}"}


def _error(reply: Reply) -> dict[str, Any]:
    try:
        return _Status.model_validate_json(reply.content).error or {}
    except ValidationError:
        return {}


def _body[T](reply: Reply, shape: type[T]) -> T:
    """Only an error's code can be trusted: a bad token may come as a passing HTTP 500."""
    error = _error(reply)
    if error.get("code") in BAD_TOKEN:
        raise RefusedError(f"{TOKEN_VARIABLE} is not accepted ({error.get('message')})")
    if error.get("code") in (1, 2, 4, -2):  # too much data, an outage, the rate limit, a timeout
        raise (ThrottledError if error["code"] == 4 else TransientError)(error.get("message"))
    reply.require_success()
    if error:
        raise RefusedError(error.get("message"))
    return reply.json(shape)


def _capture(image: _Image) -> Capture | None:
    point, compass_deg = image.computed_geometry or image.geometry, image.compass_angle
    if image.computed_compass_angle is not None:
        compass_deg = image.computed_compass_angle % 360
    panorama = bool(image.is_pano) or image.camera_type in PANORAMA_TYPES
    cropped = panorama and not is_full_sphere(image.width or 2, image.height or 1)
    dated = image.captured_at if image.captured_at and is_plausible(image.captured_at) else None
    if cropped or image.camera_type == "fisheye":
        return None
    if not (point and dated) or compass_deg is None or compass_deg < 0:
        return None
    return Capture(
        id=str(image.id),
        latitude=point.coordinates[1],
        longitude=point.coordinates[0],
        captured=dated.isoformat(),
        compass_deg=compass_deg,
        panorama=panorama,
        credit=f"{image.author or 'an unnamed contributor'} on Mapillary, CC BY-SA 4.0",
        link=f"https://www.mapillary.com/app/?pKey={image.id}",
        detail={"rotation": image.computed_rotation},
    )
