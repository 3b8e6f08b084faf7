"""Writes a home's tables, figures, map layers and champions into a folder."""

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import geopandas as gpd
import pandas as pd
from matplotlib.figure import Figure

from streetnet_platform.common.files import existing, read_json, write_json
from streetnet_platform.common.state import CARD_FILE
from streetnet_platform.crimes.coverage.inference import read_coverage
from streetnet_platform.evaluation.scores import (
    ForecastScore,
    LocatorScore,
    RankingScore,
    Score,
    read_scores,
)
from streetnet_platform.evaluation.verdict import best_ranker
from streetnet_platform.experiments.forecast_totals import read_totals_table
from streetnet_platform.experiments.issued_scores import ISSUED_SCORES_FILE
from streetnet_platform.experiments.results import STUDY_FILE, by_table, read_results
from streetnet_platform.experiments.tables import (
    places_table,
    scores_table,
    top_streets,
)
from streetnet_platform.experiments.zones import STREET_ZONES_FILE
from streetnet_platform.features.relocation import relocate_weights
from streetnet_platform.labels.periods import DAY_US, RecordPeriod
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import read_stamp
from streetnet_platform.pipeline.workspace import Workspace
from streetnet_platform.reports.figures import figure_bytes
from streetnet_platform.reports.files import latex, write_csv, write_layer
from streetnet_platform.reports.forecasts import forecast_table
from streetnet_platform.reports.gallery_studies import TABLE_FILE
from streetnet_platform.reports.issued_forecasts import build_outcomes_table
from streetnet_platform.reports.leaderboard import leaderboards, ranking_table
from streetnet_platform.reports.printed_maps import printed_maps
from streetnet_platform.reports.redaction import (
    read_public_labels,
    read_public_streets,
    read_public_zones,
)
from streetnet_platform.reports.report import report_parts
from streetnet_platform.reports.sensitive_types import compute_sensitive_totals
from streetnet_platform.reports.tables import DisplayTable
from streetnet_platform.settings.project import Dataset, Settings

PRINT_DPI = 300
TOP_STREETS = 50


def write_export(
    space: Workspace, settings: Settings, keys: Sequence[str], outdated: Collection[str], out: Path
) -> dict[str, list[str]]:
    """Write the assets in `keys`, but for the `outdated` studies, into the directory `out`.

    Returns:
        The types that `settings.report` withholds, for each city that has any.
    """
    home, withheld_types = space.home, {}
    keys, rows = [key for key in keys if key not in outdated], read_results(home, settings)
    for folder in ("tables", "figures"):
        (out / folder).mkdir()

    def save_figure(name: str, figure: Figure) -> str:
        for form in ("svg", "pdf"):
            (out / "figures" / f"{name}.{form}").write_bytes(figure_bytes(figure, form, PRINT_DPI))
        return ""

    sections = report_parts(home, settings, keys, (), save_figure)
    for name, figure in printed_maps(home, sections, keys, settings.report):
        save_figure(name, figure)
    for shown, figures in _tables(home, rows, keys):
        name = re.sub(r"\W+", "-", shown.title.split(" (")[0].lower())
        write_csv(figures, out / "tables" / f"{name}.csv")
        (out / "tables" / f"{name}.tex").write_text(latex(shown), encoding="utf-8")
    for city in settings.cities:
        if f"{city}/forecast" in keys:
            for name, table in _build_forecast_tables(home, settings, city, keys):
                write_csv(table, out / "tables" / f"{city}-{name}.csv")
        if (totals := compute_sensitive_totals(home, settings, city, keys)) is not None:
            write_csv(totals, out / "tables" / f"{city}-sensitive-types.csv")
            withheld_types[city] = list(totals["type"].unique())
        for layer, parts in _layers(home, settings, city, rows, keys).items():
            if parts:
                write_layer(pd.concat(parts, ignore_index=True), out / f"{city}.gpkg", layer)
    champions = space.tracker.champion_uris()
    for name in (dataset.name for dataset in settings.datasets() if dataset.name in champions):
        _copy_model(space.tracker.files(champions[name]), out / "models" / name)
    return withheld_types


def _build_forecast_tables(
    home: Home, settings: Settings, city: str, keys: Sequence[str]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and the content of each table of the forecast of `city`."""
    directory = home.asset(f"{city}/forecast")
    if types := settings.report.filter_public_types(read_stamp(directory)["metadata"]["types"]):
        streets = read_public_streets(home, city, keys, settings.report)
        yield "top-streets", top_streets(streets, types, TOP_STREETS)
    yield "forecast-totals", read_totals_table(directory).loc[:, :"high"]
    if outcomes := read_json(directory / ISSUED_SCORES_FILE):
        yield "issued-forecasts", build_outcomes_table(outcomes)


def _tables(
    home: Home, rows: Sequence[Score], keys: Sequence[str]
) -> Iterator[tuple[DisplayTable, pd.DataFrame]]:
    """Each as it is shown, and with its figures in full."""
    ranked = [row for row in rows if isinstance(row, RankingScore) and not row.study]
    for key in keys:
        if re.fullmatch("[^/]+/studies/[^/]+", key):
            ranked += read_scores(home.asset(key) / STUDY_FILE, RankingScore)
        elif key.startswith("studies/"):
            figures = pd.json_normalize(read_json(home.asset(key) / STUDY_FILE))
            yield DisplayTable(*read_json(home.asset(key) / TABLE_FILE)), figures
    for own in by_table(ranked):
        yield ranking_table(own), scores_table(own)
    for located in by_table(row for row in rows if isinstance(row, LocatorScore)):
        yield next(leaderboards(located)), scores_table(located)
    for forecast in by_table(row for row in rows if isinstance(row, ForecastScore)):
        yield forecast_table(forecast), scores_table(forecast)


def _layers(
    home: Home, settings: Settings, city: str, rows: Sequence[Score], keys: Sequence[str]
) -> dict[str, list[gpd.GeoDataFrame]]:
    """Places carry the held-out answers of each dataset's best model, where it has one."""
    layers: dict[str, list[gpd.GeoDataFrame]] = {"streets": [], "places": [], "zones": []}
    if f"{city}/streets" in keys:
        streets = read_public_streets(home, city, keys, settings.report)
        if (key := f"{city}/estimates") in keys:
            streets["days_estimated"] = read_stamp(home.asset(key))["metadata"]["days"]
        layers["streets"].append(streets)
    for dataset in (dataset for dataset in settings.datasets() if dataset.city_name == city):
        name = dataset.name
        own = [r for r in rows if isinstance(r, RankingScore) and r.table == name]
        about: dict[str, object] = {"dataset": name, "synthetic": own[0].synthetic}
        if best := best_ranker(own):
            about |= {"model": best.model, "photo_helps": best.photo_helps}
        labels = read_public_labels(home, dataset, settings.report, best.model if best else None)
        windows = _compute_place_windows(home, dataset)
        layers["places"].append(places_table(labels).join(windows, on="place").assign(**about))
        if f"{name}/zones" in keys:
            zones = read_public_zones(home, dataset, settings.report)
            layers["zones"].append(zones.assign(dataset=name))
    if (key := f"{city}/street-zones") in keys:
        sums = gpd.read_parquet(home.asset(key) / STREET_ZONES_FILE)
        own_columns = sums.filter(regex="^(?!zone_|geometry$)")
        layers["zones"] = [each.merge(own_columns, on="zone") for each in layers["zones"]] or [sums]
    return layers


def _compute_place_windows(home: Home, dataset: Dataset) -> pd.DataFrame:
    """Return the first and the last day of the records in each place's labels, by `place`."""
    name, city = dataset.city_name, dataset.city
    images = home.table(f"{name}/shards", columns=["place", "captured"])
    period = RecordPeriod(read_coverage(home.asset(f"{name}/crimes"), city))
    centres_us = period.compute_window_centres_us(images, city)
    since, until = period.format_windows(centres_us, city.window_days * DAY_US)
    places = images["place"].to_numpy()
    return pd.DataFrame(
        {"since_window": since.groupby(places).min(), "until_window": until.groupby(places).max()}
    )


def _copy_model(stored: Path, folder: Path) -> None:
    """Published weights are fetched again where they are needed. The user's own go with it."""
    shutil.copytree(stored, folder)
    card = relocate_weights(read_json(folder / CARD_FILE), stored)
    if weights := card["options"].get("weights"):
        card["options"]["weights"] = f"weights{Path(weights).suffix}"
        shutil.copy(existing(Path(weights)), folder / card["options"]["weights"])
        write_json(folder / CARD_FILE, card)
