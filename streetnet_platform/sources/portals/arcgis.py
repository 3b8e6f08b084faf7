"""ArcGIS REST layers, such as DC's."""

import re
import threading
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from streetnet_platform.settings.cities import NetworkSettings, PortalSettings
from streetnet_platform.sources.portals.portal import Layer, Portal, PortalRow, Window
from streetnet_platform.sources.web import RETRY_STATUSES, RefusedError, Reply, TransientError, Web

RATE_HZ = 20
MAX_EMPTY_PAGES = 20
_MORE = "exceededTransferLimit"


class _Error(BaseModel):
    code: int = 500
    message: Any = None
    details: Any = None


class _Status(BaseModel):
    error: _Error | None = None


class _Layer(BaseModel):
    id: int
    name: str


class _Service(BaseModel):
    layers: list[_Layer]


class _Count(BaseModel):
    count: int


class _Page(BaseModel):
    features: list[PortalRow]
    more: bool = Field(False, validation_alias=AliasChoices(_MORE, AliasPath("properties", _MORE)))


class ArcGis(Portal):
    page_rows = 2000

    def __init__(self, settings: PortalSettings, network: NetworkSettings) -> None:
        super().__init__(settings, network)
        self.web = Web("The ArcGIS portal", network, RATE_HZ)
        self._descriptions: dict[str, Any] = {}
        self._reads_utc: dict[Layer, bool] = {}
        self._learning = threading.Lock()

    def layers(self) -> list[Layer]:
        """The layer at the URL or, in a service, those with the given names. Ids mean nothing."""
        if not self.settings.layers:
            return [Layer("records", self.url)]
        listed = self.web.get(self.url, partial(_body, _Service), {"f": "json"}).layers
        found = []
        for wanted in self.settings.layers:
            pattern = re.escape(wanted).replace(r"\{year\}", r"(\d{4})")
            matches = [(m, e) for e in listed if (m := re.fullmatch(pattern, e.name.strip()))]
            if not matches:
                names = ", ".join(entry.name for entry in listed)
                raise self.web.error(f"({self.url}) has no layer {wanted!r}. It has: {names}")
            for match, entry in matches:
                year = int(match[1]) if match.groups() else None
                found.append(Layer(match[0], f"{self.url}/{entry.id}", year))
        return sorted(found, key=lambda layer: layer.name)

    def count(self, layer: Layer, window: Window | None) -> int:
        params = {"where": self._where(layer, window), "returnCountOnly": "true", "f": "json"}
        return self.web.get(f"{layer.url}/query", partial(_body, _Count), params).count

    def _records(self, layer: Layer, window: Window, fields: Sequence[str]) -> list[PortalRow]:
        records = []
        for feature in self._pages(layer, window, "json", "attributes"):
            point = feature.get("geometry") or {}
            position = {"geometry latitude": point.get("y"), "geometry longitude": point.get("x")}
            records.append(feature.get("attributes", {}) | position)
        return records

    def each_feature(self, layer: Layer) -> Iterator[PortalRow]:
        return self._pages(layer, None, "geojson", "properties")

    def _pages(
        self, layer: Layer, window: Window | None, form: str, values: str
    ) -> Iterator[PortalRow]:
        key, page_rows = self._paging(layer)
        params = {"where": self._where(layer, window), "outFields": "*", "outSR": 4326, "f": form}
        params |= {"orderByFields": key, "resultRecordCount": page_rows}

        seen: set[Any] = set()
        offset = fruitless = 0
        # A page may be short or empty before the end: only the flag says when to stop.
        while fruitless <= MAX_EMPTY_PAGES:
            url, paging = f"{layer.url}/query", {"resultOffset": offset}
            body = self.web.get(url, partial(_body, _Page), params | paging)
            page = {(f.get(values) or {}).get(key, f.get("id")): f for f in body.features}
            fruitless = 0 if page.keys() - seen else fruitless + 1
            yield from (feature for id_, feature in page.items() if id_ not in seen)
            seen.update(page)
            offset += len(body.features) or page_rows
            if not body.more:
                break

    def _paging(self, layer: Layer) -> tuple[str, int]:
        """The layer's id field, and the most rows that it puts on a page."""
        if layer.url not in self._descriptions:
            self._descriptions[layer.url] = self.web.get(
                layer.url, partial(_body, dict), {"f": "json"}
            )
        described = self._descriptions[layer.url]
        ids = [f["name"] for f in described.get("fields") or () if f["type"] == "esriFieldTypeOID"]
        most = min(described.get("maxRecordCount") or self.page_rows, self.page_rows)
        return (*ids, "OBJECTID")[0], most

    def _where(self, layer: Layer, window: Window | None) -> str:
        if window is None:
            return self.where("1=1")
        with self._learning:
            if layer not in self._reads_utc:
                self._reads_utc[layer] = self._literals_are_utc(layer, window.field)
        edges = (
            t.astimezone(UTC) if self._reads_utc[layer] else t for t in (window.start, window.end)
        )
        return self.where(_between(window.field, *edges))

    def _literals_are_utc(self, layer: Layer, field: str) -> bool:
        """Replies are in UTC, but some servers, such as DC's, read a query's times as local.

        So we take one record's time, and see whether asking for it in UTC finds that time.
        """

        def times_ms(condition: str) -> list[Any]:
            params = {"where": self.where(condition), "outFields": field, "f": "json"}
            params |= {"returnGeometry": "false", "orderByFields": self._paging(layer)[0]}
            paging = {"resultOffset": 0, "resultRecordCount": 5}
            page = self.web.get(f"{layer.url}/query", partial(_body, _Page), params | paging)
            rows = (feature.get("attributes", {}) for feature in page.features)
            return [v for row in rows for k, v in row.items() if k.lower() == field.lower()]

        known = times_ms(_between(field, datetime(1971, 1, 1), datetime(2200, 1, 1)))
        if not (known and isinstance(known[0], int | float)):
            return False  # a field of plain dates has no zone
        instant = datetime.fromtimestamp(known[0] // 1000, UTC)
        found = times_ms(_between(field, instant, instant + timedelta(seconds=1)))
        return any(abs(time_ms - known[0]) < 1000 for time_ms in found)


def _between(field: str, start: datetime, end: datetime) -> str:
    first, past = (f"TIMESTAMP '{time:%Y-%m-%d %H:%M:%S}'" for time in (start, end))
    return f"{field} >= {first} AND {field} < {past}"


def _body[T](shape: type[T], reply: Reply) -> T:
    """ArcGIS usually reports an error with HTTP 200."""
    if error := reply.require_success().json(_Status).error:
        kind = TransientError if error.code >= 500 or error.code in RETRY_STATUSES else RefusedError
        raise kind(f"error {error.code}: {error.message} {error.details or ''}")
    return reply.json(shape)
