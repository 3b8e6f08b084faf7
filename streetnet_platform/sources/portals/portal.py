"""What ArcGIS and Socrata have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from streetnet_platform.settings.cities import NetworkSettings, PortalSettings
from streetnet_platform.sources.web import Web

PortalRow = dict[str, Any]
PULL_ATTEMPTS = 3


@dataclass(frozen=True)
class Window:
    """The rows with start ≤ `field` < end."""

    field: str
    start: datetime
    end: datetime


@dataclass(frozen=True)
class Layer:
    name: str
    url: str
    # The one year that it holds, where a portal has a layer a year.
    year: int | None = None


class Portal(ABC):
    web: Web
    page_rows: int

    def __init__(self, settings: PortalSettings, network: NetworkSettings) -> None:
        self.settings, self.network = settings, network
        self.url = settings.url.rstrip("/")

    @abstractmethod
    def layers(self) -> list[Layer]: ...

    @abstractmethod
    def count(self, layer: Layer, window: Window | None) -> int: ...

    @abstractmethod
    def _records(self, layer: Layer, window: Window, fields: Sequence[str]) -> list[PortalRow]:
        """Each row once, however the pages fell."""

    @abstractmethod
    def each_feature(self, layer: Layer) -> Iterator[PortalRow]:
        """As GeoJSON, asking for a page only when it is needed."""

    def records(self, layer: Layer, window: Window, fields: Sequence[str]) -> list[PortalRow]:
        return self._counted(layer, window, lambda: self._records(layer, window, fields))

    def features(self, layer: Layer) -> list[PortalRow]:
        """The whole layer as GeoJSON features."""
        return self._counted(layer, None, lambda: list(self.each_feature(layer)))

    def where(self, *conditions: str) -> str:
        """The conditions, with the user's own."""
        return " AND ".join(f"({c})" for c in (*conditions, self.settings.where) if c)

    def _counted(
        self, layer: Layer, window: Window | None, pull: Callable[[], list[PortalRow]]
    ) -> list[PortalRow]:
        """Pull again if the rows do not add up, as when the layer is replaced midway."""
        for _ in range(PULL_ATTEMPTS):
            rows = pull()
            if len(rows) == (expected := self.count(layer, window)):
                return rows
        period = f" from {window.start:%Y-%m-%d}" if window else ""
        raise self.web.error(
            f"counts {expected:,} rows in {layer.name}{period} but sent {len(rows):,}. "
            "The earlier pull is kept"
        )
