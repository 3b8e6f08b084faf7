"""Google's Street View Static API. The settings refuse it without separate permission."""

import base64
import binascii
import hmac
import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import httpx
from pydantic import AliasPath, BaseModel, Field

from streetnet_platform.imagery.panorama import FIELD_OF_VIEW_DEG
from streetnet_platform.imagery.providers.captures import Capture
from streetnet_platform.imagery.providers.rendering import RenderingProvider
from streetnet_platform.imagery.providers.service import View
from streetnet_platform.sources.web import RefusedError, Reply, ServiceError, TransientError, secret

KEY_VARIABLE = "GOOGLE_MAPS_API_KEY"
SIGNING_VARIABLE = "GOOGLE_MAPS_SIGNING_SECRET"
MAX_SIDE_PX = 640


class _Metadata(BaseModel):
    status: str
    error_message: str = ""
    date: str | None = None
    pano_id: str = ""
    copyright: str | None = None
    latitude: float | None = Field(None, validation_alias=AliasPath("location", "lat"))
    longitude: float | None = Field(None, validation_alias=AliasPath("location", "lng"))


class GoogleProvider(RenderingProvider):
    service = "Google Street View"
    default_url = "https://maps.googleapis.com/maps/api/streetview"
    rate_hz = 50

    @cached_property
    def key(self) -> str:
        return secret(KEY_VARIABLE, "Keys are made at https://console.cloud.google.com")

    def secrets(self) -> Sequence[str]:
        return [self.key]

    def captures_near(self, latitude: float, longitude: float) -> list[Capture]:
        def read(reply: Reply) -> list[Capture]:
            body = reply.require_success().json(_Metadata)
            problem = f"{body.status} {body.error_message}"
            if body.status in ("OVER_QUERY_LIMIT", "UNKNOWN_ERROR"):
                raise TransientError(problem)
            if body.status not in ("OK", "ZERO_RESULTS", "NOT_FOUND"):
                raise RefusedError(f"{problem}; check {KEY_VARIABLE}")
            if body.status != "OK" or not (body.date and body.latitude and body.longitude):
                return []
            place = body.latitude, body.longitude
            day = f"{body.date}-15" if "-" in body.date else f"{body.date}-07-02"
            credit = body.copyright or "© Google"
            return [Capture(body.pano_id, *place, day, 0, panorama=True, credit=credit)]

        where = {"location": f"{latitude:.7f},{longitude:.7f}", "source": "outdoor"}
        radius_m = max(1, round(self.settings.max_distance_m))
        return self.web.get(self._signed("/metadata", where | {"radius": radius_m}), read)

    def download(self, capture: Capture, headings_deg: Sequence[float]) -> list[View]:
        side = min(self.settings.size_px, MAX_SIDE_PX)
        params = {"pano": capture.id, "size": f"{side}x{side}", "fov": round(FIELD_OF_VIEW_DEG)}
        params["return_error_code"] = "true"  # or a missing picture comes as a grey card
        urls = [self._signed("", params | {"heading": heading_deg}) for heading_deg in headings_deg]
        return [View(self.get_picture(url, side)[0]) for url in urls]

    def _signed(self, path: str, params: dict[str, Any]) -> str:
        url = httpx.URL(self.url + path, params=params | {"key": self.key})
        if not (signing_secret := os.environ.get(SIGNING_VARIABLE, "").strip()):
            return str(url)
        try:
            signature = hmac.digest(base64.urlsafe_b64decode(signing_secret), url.raw_path, "sha1")
        except binascii.Error, ValueError:
            raise ServiceError(f"{SIGNING_VARIABLE} is not URL-safe base64.") from None
        return f"{url}&signature={base64.urlsafe_b64encode(signature).decode()}"
