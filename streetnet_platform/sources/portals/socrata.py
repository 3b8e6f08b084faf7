"""Socrata data sets, such as NYC's."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from pydantic import BaseModel

from streetnet_platform.settings.cities import NetworkSettings, PortalSettings
from streetnet_platform.sources.portals.portal import Layer, Portal, PortalRow, Window
from streetnet_platform.sources.web import Web, secret

TOKEN_VARIABLE = "SOCRATA_APP_TOKEN"
RATE_HZ = 5
# A query on a large data set has taken over three minutes.
TIMEOUT_S = 600


class _Count(BaseModel):
    n: int


class _Features(BaseModel):
    features: list[PortalRow]


class Socrata(Portal):
    page_rows = 50_000

    def __init__(self, settings: PortalSettings, network: NetworkSettings) -> None:
        if "timeout_s" not in network.model_fields_set:
            network = network.model_copy(update={"timeout_s": TIMEOUT_S})
        super().__init__(settings, network)
        token = secret(TOKEN_VARIABLE, "") if os.environ.get(TOKEN_VARIABLE, "").strip() else ""
        self.headers = {"X-App-Token": token} if token else {}
        self.web = Web("The Socrata portal", network, RATE_HZ, [token])

    def layers(self) -> list[Layer]:
        return [Layer(name, f"{self.url}/resource/{name}") for name in self.settings.layers]

    def count(self, layer: Layer, window: Window | None) -> int:
        params = {"$select": "count(*) AS n", **self._where(window)}
        return int(self._get(f"{layer.url}.json", params, tuple[_Count])[0].n)

    def _records(self, layer: Layer, window: Window, fields: Sequence[str]) -> list[PortalRow]:
        params = {"$select": ",".join([":id", *map(_field, fields)]), **self._where(window)}
        rows = {row.get(":id"): row for row in self._pages(layer, window, "json", params)}
        # A field that is null in every row is not sent at all.
        return [dict.fromkeys(map(_field, fields)) | row for row in rows.values()]

    def each_feature(self, layer: Layer) -> Iterator[PortalRow]:
        return self._pages(layer, None, "geojson", self._where(None))

    def _pages(
        self, layer: Layer, window: Window | None, form: str, params: dict[str, str]
    ) -> Iterator[Any]:
        """Only an order by `:id` keeps pages from overlapping."""
        sent, total = 0, self.count(layer, window)
        while sent < total:
            paging = {"$order": ":id", "$limit": self.page_rows, "$offset": sent}
            get = partial(self._get, f"{layer.url}.{form}", params | paging)
            if not (page := get(list[PortalRow]) if form == "json" else get(_Features).features):
                break
            sent += len(page)
            yield from page

    def _get(self, url: str, params: dict[str, Any], shape: Any) -> Any:
        return self.web.get(url, lambda r: r.require_success().json(shape), params, self.headers)

    def _where(self, window: Window | None) -> dict[str, str]:
        """Socrata's times have no zone, and are the city's own."""
        condition = ""
        if window:
            start, end = (f"{t:%Y-%m-%dT%H:%M:%S}" for t in (window.start, window.end))
            condition = f"{_field(window.field)} >= '{start}' AND {_field(window.field)} < '{end}'"
        return {"$where": where} if (where := self.where(condition)) else {}


def _field(header: str) -> str:
    """The name by which the API knows a column of the CSV export."""
    return "_".join(header.lower().split())
