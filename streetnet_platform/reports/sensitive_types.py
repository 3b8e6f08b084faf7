"""The totals of sensitive crime types, for the whole city and for each zone."""

from collections.abc import Collection

import geopandas as gpd
import pandas as pd

from streetnet_platform.experiments.zones import (
    RECORD_COLUMNS,
    STREET_ZONES_FILE,
    ZONES_FILE,
    count_records_by_zone,
    zone_names,
)
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import read_stamp
from streetnet_platform.reports.redaction import read_city_types
from streetnet_platform.reports.tables import DisplayTable
from streetnet_platform.settings.project import SENSITIVE_POOL, Settings

WHOLE_CITY = "whole city"
MAX_ZONE_ROWS = 60
# Column of the totals -> its header and number format in the report.
VALUE_COLUMNS = {
    "recorded": ("recorded", "{:,.0f}"),
    "forecast": ("forecast", "{:,.1f}"),
    "estimate": ("mean estimate from photos", "{:,.2f}"),
}


def compute_sensitive_totals(
    home: Home, settings: Settings, city_name: str, keys: Collection[str]
) -> pd.DataFrame | None:
    """Return a row per sensitive type of `city_name` and area, or None if it has no such type.

    The first rows are of the whole city, and have a null `zone`. Each of `recorded`, `forecast`
    and `estimate` is present if its asset is in `keys`.
    """
    crime_types = list(filter(settings.report.is_sensitive, read_city_types(home, city_name, keys)))
    if not crime_types:
        return None
    zones = _read_stored_zones(home, settings, city_name, keys)
    areas = pd.DataFrame(
        {
            "zone": pd.array([None, *range(len(zones))], "Int64"),
            "zone_name": [WHOLE_CITY, *zone_names(zones).astype(str)],
        }
    )
    totals = areas.merge(pd.DataFrame({"type": crime_types}), how="cross")

    def add_column(name: str, city_values: pd.Series, zone_values: pd.DataFrame) -> None:
        """`city_values` has an entry, and `zone_values` a column, named `<name>_<type>`."""
        columns = [f"{name}_{crime_type}" for crime_type in crime_types]
        zone_matrix = zone_values.reindex(columns=columns).to_numpy(float)
        totals[name] = [*city_values.reindex(columns), *zone_matrix.ravel()]

    if (key := f"{city_name}/crimes") in keys:
        crimes = home.table(key, columns=[*RECORD_COLUMNS, "true_position", "time"])
        days = crimes["time"].dt.tz_convert(settings.cities[city_name].timezone)
        crimes = crimes[crimes["type"].isin(crime_types)]
        city_counts = crimes["type"].value_counts()
        # A type without true positions has no count by zone, rather than a count of 0.
        located_types = crimes.loc[crimes["true_position"], "type"].unique()
        zone_counts = count_records_by_zone(zones, crimes).reindex(
            columns=located_types, fill_value=0
        )
        add_column("recorded", *(c.add_prefix("recorded_") for c in (city_counts, zone_counts)))
        totals["recorded"] = totals["recorded"].astype("Int64")
        totals["recorded_since"], totals["recorded_until"] = days.min().date(), days.max().date()
    if (key := f"{city_name}/forecast") in keys:
        add_column("forecast", home.table(key).sum(numeric_only=True), zones)
        metadata = read_stamp(home.asset(key))["metadata"]
        totals["forecast_since"], totals["forecast_until"] = metadata["since"], metadata["until"]
    if (key := f"{city_name}/estimates") in keys:
        estimates = home.table(key)
        add_column("estimate", estimates[~estimates["unfamiliar"]].mean(numeric_only=True), zones)
    return totals


def format_sensitive_totals(totals: pd.DataFrame) -> DisplayTable:
    """Lay out `totals`: the whole city, and then the zones with the highest values."""
    value_columns = [name for name in VALUE_COLUMNS if name in totals]
    city_rows, zone_rows = totals[totals["zone"].isna()], totals[totals["zone"].notna()]
    zone_rows = zone_rows.dropna(subset=value_columns, how="all")
    top_rows = zone_rows.sort_values(value_columns, ascending=False).head(MAX_ZONE_ROWS)
    lines = [
        [
            row["zone_name"],
            row["type"],
            *(
                "–" if pd.isna(row[c]) else VALUE_COLUMNS[c][1].format(row[c])
                for c in value_columns
            ),
        ]
        for row in pd.concat([city_rows, top_rows.sort_index()]).to_dict("records")
    ]
    notes = [
        template.format(**totals.iloc[0])
        for name, template in (
            ("recorded", "The records are of {recorded_since} to {recorded_until}."),
            ("forecast", "The forecast is for {forecast_since} to {forecast_until}."),
        )
        if name in totals
    ]
    if SENSITIVE_POOL in set(totals["type"]):
        notes.append(f"{SENSITIVE_POOL} is one forecast for the types that have none of their own.")
    if len(top_rows) < len(zone_rows):
        notes.append(f"These are the highest {len(top_rows)} rows of zones. An export has all.")
    headers = ["area", "type", *(VALUE_COLUMNS[name][0] for name in value_columns)]
    return DisplayTable("Sensitive types", headers, lines, notes, labels=2)


def _read_stored_zones(
    home: Home, settings: Settings, city_name: str, keys: Collection[str]
) -> gpd.GeoDataFrame:
    """Return a row per zone of `city_name`, from the first of its zone assets that is in `keys`."""
    file_names = {f"{city_name}/street-zones": STREET_ZONES_FILE} | {
        f"{dataset.name}/zones": ZONES_FILE
        for dataset in settings.datasets()
        if dataset.city_name == city_name
    }
    for key, file_name in file_names.items():
        if key in keys:
            return gpd.read_parquet(home.asset(key) / file_name).drop_duplicates("zone")
    return gpd.GeoDataFrame({"zone": []}, geometry=[])
