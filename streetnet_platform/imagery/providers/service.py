"""What each imagery service implements, and the requests that they make alike."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd
from PIL import Image

from streetnet_platform.imagery.photos import UnreadablePhotoError, open_photo
from streetnet_platform.imagery.provider import Provider
from streetnet_platform.imagery.providers.captures import Capture, Searched
from streetnet_platform.imagery.providers.journal import Journal
from streetnet_platform.sources.web import ExhaustedError, Reply, ServiceError, TransientError, Web

# A body that will not decode is asked for this many times, in case it was cut off.
DECODE_ATTEMPTS = 3
# Another capture can stand in for a picture, so it gets this share of the usual attempts.
PICTURE_PATIENCE = 0.5
# A panorama this much larger than needed is cut as it is.
SIZE_SLACK = 1.25
OPEN_SEA = (-30.0, -20.0)


class UnavailableError(Exception):
    """The service has no picture for this capture now. The next build asks again."""


@dataclass(frozen=True)
class View:
    image: Image.Image
    # Where the service tells the camera's position only with the picture.
    position: tuple[float, float] | None = None
    problem: str = ""


class ImageryService(Provider):
    service: ClassVar[str]
    default_url: ClassVar[str]
    rate_hz: ClassVar[float]
    journal: Journal

    @property
    def url(self) -> str:
        return (self.settings.url or self.default_url).rstrip("/")

    @cached_property
    def web(self) -> Web:
        return Web(self.service, self.city.network, self.rate_hz, self.secrets())

    @abstractmethod
    def search_area(self, viewpoints: pd.DataFrame) -> pd.Series:
        """Viewpoints with the same value are searched for together."""

    @abstractmethod
    def search(self, viewpoints: pd.DataFrame) -> Searched:
        """The captures around the viewpoints of one search area."""

    @abstractmethod
    def download(self, capture: Capture, headings_deg: Sequence[float]) -> list[View]:
        """A view per heading."""

    @abstractmethod
    def probe(self, latitude: float, longitude: float) -> None:
        """Make one small request, and raise if it fails."""

    @abstractmethod
    def requests_to_download(self, images: pd.DataFrame) -> int: ...

    @contextmanager
    def session(self) -> Iterator[None]:
        with self.web, closing(Journal(self.cache / "journal.sqlite")) as self.journal:
            yield

    def require_service(self) -> None:
        """After a request has failed for good, tell one bad spot from an outage."""
        try:
            self.probe(*OPEN_SEA)
        except ExhaustedError as error:
            raise ServiceError(str(error)) from None

    def get_picture(self, url: str, size_px: int, **request: Any) -> tuple[Image.Image, Reply]:
        """A fully decoded picture. `gone` lists the statuses that mean there is none."""
        gone = request.pop("gone", (400, 404, 410))
        failures = 0

        def read(reply: Reply) -> tuple[Image.Image, Reply]:
            nonlocal failures
            if reply.status in gone:
                raise UnavailableError(f"no picture offered (HTTP {reply.status})")
            try:
                return open_photo(reply.require_success().content, size_px, SIZE_SLACK), reply
            except UnreadablePhotoError as error:
                failures += 1
                kind = TransientError if failures < DECODE_ATTEMPTS else UnavailableError
                raise kind(str(error)) from None

        return self.web.get(url, read, patience=PICTURE_PATIENCE, **request)
