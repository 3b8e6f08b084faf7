"""CycloMedia's Atlas PanoramaRendering service, the paper's source for DC."""

import base64
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np
from pydantic import BaseModel, Field

from streetnet_platform.common.geometry import on_sphere_m
from streetnet_platform.imagery.panorama import FIELD_OF_VIEW_DEG
from streetnet_platform.imagery.providers.captures import Capture
from streetnet_platform.imagery.providers.rendering import RenderingProvider
from streetnet_platform.imagery.providers.service import View
from streetnet_platform.sources.web import Reply, TransientError, checked, secret

VARIABLES = ("CYCLOMEDIA_USERNAME", "CYCLOMEDIA_PASSWORD", "CYCLOMEDIA_API_KEY")
SOURCE = "CycloMedia issues credentials under contract: https://developer.cyclomedia.com"
# Headings are from the grid north of the named CRS, which only in WGS 84 is true north.
EPSG = 4326


class _Recording(BaseModel):
    id: str = Field(alias="recording-id")
    date: datetime = Field(alias="recording-date")


class CyclomediaProvider(RenderingProvider):
    service = "CycloMedia"
    default_url = "https://atlasapi.cyclomedia.com/api/PanoramaRendering"
    rate_hz = 10

    @cached_property
    def credentials(self) -> tuple[str, str, str]:
        """The password, the HTTP Basic form of the login, and the key."""
        user, password, key = (secret(variable, SOURCE) for variable in VARIABLES)
        return password, base64.b64encode(f"{user}:{password}".encode()).decode(), key

    def secrets(self) -> Sequence[str]:
        return self.credentials

    def captures_near(self, latitude: float, longitude: float) -> list[Capture]:
        """Nearest first. The list has no positions, so the viewpoint's stands in until download."""

        def read(reply: Reply) -> list[Capture]:
            if reply.status == 404:
                return []
            try:
                elements = ElementTree.fromstring(reply.require_success().content).iter()
            except ElementTree.ParseError as error:
                raise TransientError(f"a reply that is not XML: {error}") from None
            recordings = [
                checked(_Recording, {_local(name): value for name, value in element.items()})
                for element in elements
                if _local(element.tag) == "imagedirection"
            ]
            return [
                Capture(
                    *(recording.id, latitude, longitude),
                    captured=recording.date.isoformat(),
                    compass_deg=0,
                    panorama=True,
                    credit="© CycloMedia, under the user's contract",
                )
                for recording in recordings
            ]

        url = f"{self.url}/ListByLocation2D/{EPSG}/{longitude:.7f}/{latitude:.7f}/"
        # Only a range that ends in the past needs the recordings that newer ones have replaced.
        historic = "true" if self.settings.until else "false"
        params = {"apiKey": self.credentials[2], "IncludeHistoricRecordings": historic}
        return self.web.get(url, read, params, self._authorisation)

    def download(self, capture: Capture, headings_deg: Sequence[float]) -> list[View]:
        return [self._render(capture, heading_deg) for heading_deg in headings_deg]

    def _render(self, capture: Capture, heading_deg: float) -> View:
        size_px = self.settings.size_px
        params = {"width": size_px, "height": size_px, "hfov": FIELD_OF_VIEW_DEG, "pitch": 0}
        image, reply = self.get_picture(
            f"{self.url}/Render/{quote(capture.id, safe='')}/",
            size_px,
            params=params
            | {"yaw": heading_deg, "srsName": f"epsg:{EPSG}", "apiKey": self.credentials[2]},
            headers=self._authorisation,
        )
        try:
            latitude, longitude = (
                float(reply.headers[f"RecordingLocation-{axis}"]) for axis in "YX"
            )
        except KeyError, ValueError:
            return View(image, problem="no position")
        ends_m = on_sphere_m(
            *np.transpose([(latitude, longitude), (capture.latitude, capture.longitude)])
        )
        far = np.linalg.norm(ends_m[0] - ends_m[1]) > self.settings.max_distance_m
        return View(image, (latitude, longitude), "too far from its viewpoint" if far else "")

    @property
    def _authorisation(self) -> dict[str, str]:
        return {"Authorization": f"Basic {self.credentials[1]}"}


def _local(name: str) -> str:
    return name.rpartition("}")[2]
