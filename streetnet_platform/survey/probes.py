"""Does a small, real piece of each source's job, and says what is wrong with it."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from itertools import islice
from pathlib import Path

from streetnet_platform.common.files import expand
from streetnet_platform.crimes.area import Area
from streetnet_platform.crimes.pull import epoch_ms, may_hold, months_of, pull_window
from streetnet_platform.crimes.table import read_crimes
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.cities import CitySettings, PortalSettings
from streetnet_platform.settings.project import Settings
from streetnet_platform.sources.portals.clients import open_portal
from streetnet_platform.sources.portals.portal import Layer, Portal, Window
from streetnet_platform.sources.portals.shapes import require_census_file, tiger_url
from streetnet_platform.sources.tables.gis import read_polygons
from streetnet_platform.sources.web import Web
from streetnet_platform.streets.roads import read_roads
from streetnet_platform.survey.imagery_probe import try_imagery

ATTEMPTS = 2
# A dated query is narrowed to about this many rows, and pulled in this many pages.
FEW_ROWS, PAGES = 200, 3
BUSY_SPOTS = 5


def diagnose(settings: Settings) -> Iterator[dict[str, object]]:
    """A `city`, `source`, `ok` and `detail` for each source. It leaves the home alone."""
    for name, city in settings.cities.items():
        impatient = city.network.model_copy(update={"attempts": ATTEMPTS})
        with tempfile.TemporaryDirectory() as folder:
            probes = Probes(name, city.model_copy(update={"network": impatient}), Path(folder))
            for source, probe in probes.each():
                try:
                    ok, detail = True, probe()
                except InputError as error:
                    ok, detail = False, str(error)
                yield {"city": name, "source": source, "ok": ok, "detail": detail}


@dataclass
class Probes:
    name: str
    city: CitySettings
    scratch: Path
    # Latitudes and longitudes with the most records, where imagery is densest too.
    busiest: list[tuple[float, float]] | None = None

    def each(self) -> Iterator[tuple[str, Callable[[], str]]]:
        city = self.city
        if city.crimes.files:
            yield "crime files", self._crime_files
        if city.roads.files:
            yield "road files", self._road_files
        for source, path in (("boundary file", city.boundary), ("zones file", city.zones)):
            if path:
                yield source, partial(lambda path: f"{len(read_polygons(path)):,} polygons", path)
        if city.crimes.portal:
            yield "crime portal", partial(self._crime_portal, city.crimes.portal)
        if city.roads.portal and city.has_roads:
            yield "road portal", partial(self._shapes, city.roads.portal, "LineString")
        if city.boundary_portal and city.downloads_boundary:
            yield "boundary portal", partial(self._shapes, city.boundary_portal, "Polygon")
        for county in city.roads.counties:
            yield f"TIGER {county}", partial(self._tiger, county)
        if city.imagery:
            yield f"{city.imagery.provider} imagery", self._imagery

    def _read(self, path: Path) -> str:
        with read_crimes([path], self.city) as table:
            self.busiest = table.database.execute(
                """SELECT any_value(latitude), any_value(longitude) FROM crimes WHERE true_position
                GROUP BY round(latitude, 3), round(longitude, 3) ORDER BY count(*) DESC LIMIT ?""",
                [BUSY_SPOTS],
            ).fetchall()
        return f"{table.summary.kept:,} of {table.summary.rows:,} rows are kept"

    def _crime_files(self) -> str:
        paths = expand(self.city.crimes.files)
        return f"{len(paths):,} found; in {paths[-1].name}, {self._read(paths[-1])}"

    def _road_files(self) -> str:
        paths = expand(self.city.roads.files)
        roads = read_roads(paths[-1:], self.city.roads, Area.of(self.city))
        return f"{len(paths):,} found; {paths[-1].name} has {len(roads.segments):,} segments"

    def _crime_portal(self, settings: PortalSettings) -> str:
        portal = open_portal(settings, self.city.network)
        with portal.web:
            layer, window, count = _few_recent_rows(portal, self.city)
            portal.page_rows = -(-count // PAGES)
            rows = pull_window(portal, self.city, layer, window)
        asked = f"{layer.name} from {window.start:%Y-%m-%d} until {window.end:%Y-%m-%d}"
        edges_ms = [1000 * edge.timestamp() for edge in (window.start, window.end)]
        times_ms = epoch_ms(rows, window.field)
        if times_ms is not None and not times_ms.between(*edges_ms).all():
            raise portal.web.error(f"was asked for {asked}, and sent records of other times")
        rows.to_parquet(sample := self.scratch / "portal.parquet")
        return f"pulled {asked} in pages of {portal.page_rows:,}; {self._read(sample)}"

    def _shapes(self, settings: PortalSettings, geometry: str) -> str:
        portal = open_portal(settings, self.city.network)
        portal.page_rows = 1
        with portal.web:
            layer = portal.layers()[-1]
            count, first = portal.count(layer, None), list(islice(portal.each_feature(layer), 2))
        kinds = [str((feature.get("geometry") or {}).get("type")) for feature in first]
        if len(first) < min(2, count) or not any(kind.endswith(geometry) for kind in kinds):
            raise portal.web.error(f"did not send the first pages of {layer.name} as {geometry}s")
        return f"{count:,} rows in {layer.name}, whose first pages hold {geometry}s"

    def _tiger(self, county: str) -> str:
        url, start = tiger_url(self.city, "ROADS", county), {"Range": "bytes=0-99"}
        with Web("The Census server", self.city.network, rate_hz=1) as web:
            if not web.get(url, require_census_file, headers=start).content.startswith(b"PK"):
                raise web.error(f"({url}) sent something that is not a zip file")
        return "it starts as a zip file does"

    def _imagery(self) -> str:
        return try_imagery(self.name, self.city, Home(self.scratch), self.busiest or [])


def _few_recent_rows(portal: Portal, city: CitySettings) -> tuple[Layer, Window, int]:
    layers, months = portal.layers(), list(months_of(city, date.today()))
    tried = ((layer, m) for m in reversed(months) for layer in layers if may_hold(layer, m))
    for layer, window in tried:
        if not (count := portal.count(layer, window)):
            continue
        while count > FEW_ROWS and (days := (window.end - window.start).days // 2):
            earlier = Window(window.field, window.start, window.start + timedelta(days))
            later = Window(window.field, earlier.end, window.end)
            window, count = (earlier, n) if (n := portal.count(layer, earlier)) else (later, count)
        return layer, window, count
    raise portal.web.error(f"({portal.url}) has no records since {months[0].start:%Y-%m-%d}")
