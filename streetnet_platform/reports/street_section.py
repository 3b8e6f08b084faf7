"""A city's streets in the report: the top streets of each type, zones, and the estimates."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from streetnet_platform.evaluation.scores import ForecastScore
from streetnet_platform.experiments.forecast_totals import read_totals_table
from streetnet_platform.experiments.tables import top_streets
from streetnet_platform.experiments.zones import zone_names
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import read_stamp
from streetnet_platform.reports.estimates import describe_estimates, describe_withheld_estimates
from streetnet_platform.reports.forecasts import forecast_table
from streetnet_platform.reports.issued_forecasts import format_outcomes
from streetnet_platform.reports.redaction import read_public_streets
from streetnet_platform.reports.tables import DisplayTable
from streetnet_platform.settings.project import Settings

TOP_SHOWN, MAX_ZONES = 3, 60


def street_section(
    home: Home,
    name: str,
    settings: Settings,
    rows: Sequence[ForecastScore],
    keys: Sequence[str],
) -> dict[str, Any]:
    """`keys` are the assets that were made."""
    streets = (
        read_public_streets(home, name, keys, settings.report)
        if f"{name}/streets" in keys
        else None
    )
    section: dict[str, Any] = {"scores": forecast_table(rows) if rows else None}
    section |= {"forecast": None, "estimates": None}
    section["estimates_withheld"] = describe_withheld_estimates(home, settings, name)
    if f"{name}/forecast" in keys:
        about = read_stamp(home.asset(f"{name}/forecast"))["metadata"]
        types = settings.report.filter_public_types(about["types"])
        section["forecast"] = about | {
            "totals": _totals_table(read_totals_table(home.asset(f"{name}/forecast"))),
            "top": _top_table(top_streets(streets, types, TOP_SHOWN)) if types else None,
            "outcomes": format_outcomes(about["outcomes"]) if about["outcomes"] else None,
        }
    if f"{name}/estimates" in keys:
        about = read_stamp(home.asset(f"{name}/estimates"))["metadata"]
        section["estimates"] = {
            "notes": list(describe_estimates(home, settings, name, streets, about, keys)),
            "synthetic": about["synthetic"],
        }
    zoned = f"{name}/street-zones" in keys and section["forecast"]
    return section | {"zones": _zones_table(home.table(f"{name}/street-zones")) if zoned else None}


def _top_table(top: pd.DataFrame) -> DisplayTable:
    cells = (
        *("{type}", "{street}", "{latitude:.5f}, {longitude:.5f}", "{length_m:,.0f}"),
        *("{recorded:,.0f}", "{forecast:,.1f} [{low:,.0f}, {high:,.0f}]"),
    )
    lines = [[cell.format(**row) for cell in cells] for row in top.to_dict("records")]
    headers = ["type", "street", "its middle", "metres", "recorded", "forecast [90%]"]
    note = (
        "The forecast is for {since} to {until}, and the records are of {since_recorded} to "
        "{until_recorded}."
    ).format_map(top.iloc[0])
    title = "The streets with the most records to come"
    return DisplayTable(title, headers, lines, [note], labels=3)


def _totals_table(totals: pd.DataFrame) -> DisplayTable:
    lines = [
        [row["type"], f"{row['forecast']:,.0f} [{row['low']:,}, {row['high']:,}]"]
        for row in totals.to_dict("records")
    ]
    title = f"The records to expect in all, {totals['since'][0]} to {totals['until'][0]}"
    return DisplayTable(title, ["type", "forecast [90%]"], lines, [])


def _zones_table(zones: pd.DataFrame) -> DisplayTable:
    zones = zones.assign(name=zone_names(zones))
    most = zones.nlargest(MAX_ZONES, "part_of_flagged")
    parts = ["part_of_length", "part_of_records", "part_of_flagged"]
    lines = [
        [
            str(zone["name"]),
            "{total_forecast:,.0f} [{total_low:,}, {total_high:,}]".format_map(zone),
            *(f"{zone[part]:.0%}" for part in parts),
        ]
        for _, zone in most.iterrows()
    ]
    top = most.iloc[0]
    note = (
        "A street is flagged if it is in the top 5% of street length for any type on the map. "
        f"{top['name']} has {top['part_of_flagged']:.0%} of the flagged length, with "
        f"{top['part_of_length']:.0%} of all streets and "
        f"{top['part_of_records']:.0%} of the records."
    )
    notes = [note]
    if abs(zones["part_of_length"].sum() - 1) >= 0.005:
        notes.append(
            "The zones overlap or leave streets out. Shares are of the whole city, so they do not "
            "add up to 100%."
        )
    headers = [
        "zone",
        "forecast [90%]",
        "of street length",
        "of last year's records",
        "of flagged length",
    ]
    return DisplayTable("How the flagged streets spread over zones", headers, lines, notes)
