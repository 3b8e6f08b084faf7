"""The report: one HTML file with everything inside it."""

import base64
import csv
import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from streetnet_platform.common.files import read_json
from streetnet_platform.crimes.table import in_type_order
from streetnet_platform.evaluation.scores import METRICS, RankingScore, Score, read_scores
from streetnet_platform.evaluation.verdict import NO_HELP
from streetnet_platform.experiments.results import STUDY_FILE, by_table, read_results
from streetnet_platform.pipeline.home import TEMPLATES, Home
from streetnet_platform.pipeline.provenance import PAPERS, Provenance, provenance_summary
from streetnet_platform.pipeline.steps import read_stamp
from streetnet_platform.reports import figures, leaderboard, summary
from streetnet_platform.reports.city_map import city_map
from streetnet_platform.reports.dataset_section import dataset_section
from streetnet_platform.reports.forecast_findings import describe_forecast
from streetnet_platform.reports.gallery_section import answers_map, gallery_section
from streetnet_platform.reports.gallery_studies import TABLE_FILE
from streetnet_platform.reports.maps import Album
from streetnet_platform.reports.photo_terms import find_restricted_photos
from streetnet_platform.reports.previews import Embed, figure_uri
from streetnet_platform.reports.sensitive_types import (
    compute_sensitive_totals,
    format_sensitive_totals,
)
from streetnet_platform.reports.street_section import street_section
from streetnet_platform.reports.tables import DisplayTable
from streetnet_platform.settings.catalogue import LOCATORS, RANKERS
from streetnet_platform.settings.project import Settings

MAX_HEAT_MAPS = 15


def render_report(
    home: Home, settings: Settings, keys: Sequence[str], outdated: Collection[str]
) -> str:
    """Only the assets in `keys` are shown. `outdated` are studies that are no longer current."""
    parts = report_parts(home, settings, keys, outdated, lambda name, figure: figure_uri(figure))
    pictured = [city for city in settings.cities.values() if city.imagery and not city.described]
    room = settings.report.map_photos // max(1, len(pictured) + len(settings.galleries))
    for city in parts["cities"]:
        own = (d["tested"] for d in parts["datasets"] if d["city"] == city["name"])
        city["map"] = city_map(
            home, city["name"], keys, list(filter(None, own)), Album(room), settings.report
        )
    for gallery in parts["galleries"]:
        gallery["map"] = answers_map(home, gallery, settings, keys, Album(room))
    leaflet = files("xstatic.pkg.leaflet") / "data"
    script = "\n".join(p.read_text("utf-8") for p in (leaflet / "leaflet.js", TEMPLATES / "map.js"))
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        **parts,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        map_style=(leaflet / "leaflet.css").read_text("utf-8"),
        published=_published_scores(),
        papers=PAPERS,
        NO_HELP=NO_HELP,
    )


def report_parts(
    home: Home, settings: Settings, keys: Sequence[str], outdated: Collection[str], embed: Embed
) -> dict[str, Any]:
    """All but the interactive maps."""
    rows = [row for row in read_results(home, settings) if not getattr(row, "study", None)]

    of = partial(_rows_of, rows)
    provenance = current_provenance(home, keys)
    return {
        "findings": list(_findings(settings, rows)),
        "synthetic": any(row.synthetic for row in rows),
        "cities": [
            _city(home, name, settings, keys, embed)
            | street_section(home, name, settings, of(name, "forecast"), keys)
            for name in settings.cities
        ],
        "datasets": [
            dataset_section(
                home,
                each,
                of(each.name, "ranking", "counts", "added"),
                keys,
                embed,
                settings.report,
            )
            for each in settings.datasets()
        ],
        "galleries": [
            gallery_section(home, name, gallery, of(name, "geolocation"), embed, settings.report)
            for name, gallery in settings.galleries.items()
        ],
        "studies": [
            _study(read_scores(home.asset(key) / STUDY_FILE, RankingScore), embed)
            | {"outdated": key in outdated}
            for key in keys
            if re.fullmatch("[^/]+/studies/[^/]+", key)
        ],
        "gallery_studies": [
            {
                "table": DisplayTable(*read_json(home.asset(key) / TABLE_FILE)),
                "outdated": key in outdated,
            }
            for key in keys
            if key.startswith("studies/")
        ],
        "models": {
            task: {row.model: parts[row.model].description for row in rows if row.task in tasks}
            for task, tasks, parts in (
                ("rankers", ("ranking", "counts"), RANKERS),
                ("locators", ("geolocation",), LOCATORS),
            )
        },
        "provenance": provenance,
    }


def _rows_of(rows: Sequence[Score], name: str, *tasks: str) -> list[Any]:
    return [row for row in rows if row.dataset == name and row.task in tasks]


def _findings(settings: Settings, rows: Sequence[Score]) -> Iterator[tuple[str, str, list[str]]]:
    """The anchor of a section, its question, and the answer."""
    of = partial(_rows_of, rows)
    for name in settings.cities:
        if forecasts := of(name, "forecast"):
            question = f"Where will crime be recorded in {name}?"
            yield f"streets-{name}", question, list(describe_forecast(forecasts))
    for dataset in settings.datasets():
        question = f"What do photos tell in {dataset.city_name}, within {dataset.radius}?"
        found = summary.photo_findings(of(dataset.name, "ranking", "counts", "added"))
        yield f"dataset-{dataset.name}", question, list(found)
    for name in settings.galleries:
        found = (
            line
            for own in by_table(of(name, "geolocation"))
            for line in summary.locator_findings(own)
        )
        yield f"gallery-{name}", f"Can a photo of {name} be located?", list(found)


def current_provenance(home: Home, keys: Sequence[str]) -> dict[str, str]:
    """Each fact as its own asset has it now, and not as an outdated study inherited it."""

    def stamped(key: str) -> Provenance:
        return dict(read_stamp(home.asset(key)).get("provenance", {}))

    origins = dict.fromkeys(origin for key in keys for origin in stamped(key))
    return provenance_summary({origin: stamped(origin).get(origin, {}) for origin in origins})


def _city(
    home: Home, name: str, settings: Settings, keys: Sequence[str], embed: Embed
) -> dict[str, Any]:
    """It has the paper's figures of its data if it has both records and images."""
    city = settings.cities[name]
    sensitive_totals = compute_sensitive_totals(home, settings, name, keys)
    images = home.table(f"{name}/shards") if f"{name}/shards" in keys else None
    about = read_stamp(home.asset(f"{name}/crimes")).get("metadata", {}) if city.has_records else {}
    found = {
        "name": name,
        "generated": city.generated,
        "synthetic": city.synthetic,
        "notes": [*about.get("notes", []), *about.get("coverage_notes", [])],
        "credits": {} if images is None else images["credit"].value_counts().to_dict(),
        "restricted_count": 0
        if images is None or city.described
        else int(find_restricted_photos(images).sum()),
        "heat_maps": None,
        "sensitive": None,
    }
    if sensitive_totals is not None:
        found["sensitive"] = {
            "types": list(sensitive_totals["type"].unique()),
            "table": format_sensitive_totals(sensitive_totals),
        }
    if images is None or not city.has_records:
        return found
    columns = ["type", "latitude", "longitude"]
    crimes = home.table(f"{name}/crimes", columns=columns, filters=[("true_position", "==", True)])
    crimes = crimes[
        crimes["type"].isin(settings.report.filter_public_types(crimes["type"].unique()))
    ]
    if crimes.empty:
        return found
    roads = home.table(f"{name}/roads") if f"{name}/roads" in keys else None
    types = in_type_order(crimes["type"].value_counts().index[:MAX_HEAT_MAPS])
    return found | {
        "n_images": len(images),
        "heat_maps": embed(f"{name}-crimes", figures.heat_maps(crimes, images, types)),
        "viewpoints": embed(f"{name}-viewpoints", figures.viewpoint_maps(images, roads, crimes)),
    }


def _study(rows: list[RankingScore], embed: Embed) -> dict[str, Any]:
    swept = rows[0].study == "radius-sweep"
    plot = embed(f"{rows[0].subject}-radius-sweep", figures.sweep_figure(rows)) if swept else None
    return {"table": leaderboard.ranking_table(rows, leaderboard.BRIEF), "plot": plot}


def _published_scores() -> DisplayTable:
    with (TEMPLATES / "published_scores.csv").open(encoding="utf-8") as published:
        lines = [
            [row[n] for n in ("dataset", "model", *METRICS)] for row in csv.DictReader(published)
        ]
    headers = ["dataset", "method", *leaderboard.METRIC_NAMES.values()]
    note = (
        "This is Table 1 of the StreetNet paper. It is from other photos and records, and has no "
        "row without a photo, so it cannot be compared with the tables above."
    )
    return DisplayTable("The paper's published figures", headers, lines, [note], labels=2)
