"""Per city: what is pulled from open-data portals, as files that the later assets read."""

import shutil
from collections.abc import Callable, Iterator
from datetime import date, datetime
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from streetnet_platform.common.files import digest
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step, read_stamp
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.sources.portals.shelf import swap

from .summaries import ROWS


def download_steps(name: str, city: CitySettings) -> Iterator[Step]:
    if city.downloads_boundary:
        yield _boundary(name, city)
    if city.crimes.portal:
        yield _records(name, city)
    if city.has_roads and city.roads.downloaded:
        yield _roads(name, city)


def _records(name: str, city: CitySettings) -> Step:
    assert city.crimes.portal is not None
    until = city.crimes.portal.until
    source = city.crimes.portal.model_dump(include={"kind", "url", "layers", "where"})
    basis = digest(source, city.preset, city.timezone, _named_columns(city))

    def build(build: Build) -> Outcome:
        from streetnet_platform.crimes.pull import date_range, pull_records

        today = datetime.now(ZoneInfo(city.timezone)).date()
        scope = digest(basis, date_range(city, today)[0], until)
        last = build.stamp.get("metadata", {})
        folder = swap(build.folder, last.get("scope", last.get("basis")), scope) or build.folder
        held = read_stamp(folder).get("metadata", {})
        earlier = (
            (folder, date.fromisoformat(held["pulled"])) if held.get("basis") == basis else None
        )
        rows, months = pull_records(city, earlier, build.out, today, build.unfinished)
        metadata = {ROWS: rows, "pulled": str(today)}
        return Outcome(
            f"{rows:,} rows",
            metadata=metadata | {"basis": basis, "scope": scope},
            work={"months_pulled": months},
        )

    return Step(
        f"{name}/downloads/records",
        "A copy of the portal's crime records, refreshed a month at a time.",
        Stage.CRIMES,
        build,
        settings=basis,
        live=True,
    )


def _named_columns(city: CitySettings) -> dict[str, str | None]:
    """As pulls are stamped with them: the usual roles always, and the others where named."""
    usual = ("id", "time", "time_of_day", "type", "latitude", "longitude", "x", "y")
    return dict.fromkeys(usual) | city.crimes.columns.model_dump(exclude_none=True)


def _download_once(build: Build, download: Callable[[Path], None]) -> None:
    if shelved := swap(build.folder, build.stamp.get("recipe"), build.recipe):
        for path in shelved.glob("[!.]*"):
            shutil.copy(path, build.out)
    else:
        download(build.out)


# These two name no method, so that an upgrade never moves the roads from under the viewpoints.
def _roads(name: str, city: CitySettings) -> Step:
    def build(build: Build) -> Outcome:
        from streetnet_platform.sources.portals.shapes import download_roads

        _download_once(build, partial(download_roads, city))
        return Outcome(f"{sum(path.stat().st_size for path in build.out.iterdir()) / 1e6:.1f} MB")

    settings = city.roads.model_dump(include={"portal", "counties", "tiger_year"})
    description = "The city's roads, downloaded once."
    return Step(f"{name}/downloads/roads", description, Stage.VIEWPOINTS, build, settings=settings)


def _boundary(name: str, city: CitySettings) -> Step:
    def build(build: Build) -> Outcome:
        from streetnet_platform.sources.portals.shapes import BOUNDARY_FILE, download_boundary
        from streetnet_platform.sources.tables.gis import read_polygons

        _download_once(build, partial(download_boundary, city))
        return Outcome(f"{len(read_polygons(build.out / BOUNDARY_FILE))} polygons")

    settings = [city.model_dump(include={"boundary_portal"}), city.roads.counties]
    description = "The city's boundary, downloaded once."
    return Step(f"{name}/downloads/boundary", description, Stage.CRIMES, build, settings=settings)
