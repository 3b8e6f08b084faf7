"""Removes sensitive crime types from the street-level and place-level tables that are shared.

The report and the export read streets, labels and predictions through this module only.
"""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

import geopandas as gpd
import pandas as pd

from streetnet_platform.common.plugins import slug
from streetnet_platform.crimes.table import in_type_order
from streetnet_platform.errors import InputError
from streetnet_platform.experiments.ranking import read_predictions
from streetnet_platform.experiments.tables import streets_table
from streetnet_platform.experiments.zones import ZONES_FILE, average_images_by_zone
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import read_stamp
from streetnet_platform.settings.project import (
    Dataset,
    ReportSettings,
    Settings,
    normalize_type_name,
)

MIN_MISSPELLING_SIMILARITY = 0.85
# The assets of a city that have columns per street and type.
STREET_ASSETS = ("forecast", "estimates")


def read_street_types(home: Home, city_name: str, keys: Collection[str]) -> list[str]:
    """Return the types of the forecast and the estimates of `city_name` that are in `keys`."""
    asset_keys = (key for name in STREET_ASSETS if (key := f"{city_name}/{name}") in keys)
    return in_type_order(
        name for key in asset_keys for name in read_stamp(home.asset(key))["metadata"]["types"]
    )


def read_city_types(home: Home, city_name: str, keys: Collection[str]) -> list[str]:
    """Return every type in the records, forecast and estimates of `city_name` in `keys`."""
    crime_types = read_street_types(home, city_name, keys)
    if (key := f"{city_name}/crimes") in keys:
        crime_types += list(home.table(key, columns=["type"])["type"].unique())
    return in_type_order(crime_types)


def find_unmatched_sensitive_types(
    home: Home, settings: Settings, keys: Collection[str]
) -> list[str]:
    """Return the names in `report.sensitive_types` that match no type of any city in `keys`.

    Raises:
        InputError: Such a name is close to that of a type which would be published by street.
    """
    if not (configured_names := settings.report.sensitive_types):
        return []
    crime_types = {
        normalize_type_name(crime_type): crime_type
        for city_name in settings.cities
        for crime_type in read_city_types(home, city_name, keys)
    }
    public_types = settings.report.filter_public_types(crime_types.values())
    public_names = list(map(normalize_type_name, public_types))
    unmatched_names = [
        name for name in configured_names if normalize_type_name(name) not in crime_types
    ]
    for name in unmatched_names:
        if matches := get_close_matches(
            normalize_type_name(name), public_names, 1, MIN_MISSPELLING_SIMILARITY
        ):
            raise InputError(
                f'report.sensitive_types: no city has the type "{name}". '
                f'Did you mean "{crime_types[matches[0]]}"?'
            )
    return unmatched_names


def read_public_streets(
    home: Home, city_name: str, keys: Collection[str], report_settings: ReportSettings
) -> gpd.GeoDataFrame:
    """Return the streets of `city_name`, without the columns of sensitive types."""
    streets = streets_table(home, city_name, keys)
    return drop_sensitive_columns(
        streets, read_street_types(home, city_name, keys), report_settings
    )


def drop_sensitive_columns(
    table: pd.DataFrame, crime_types: Iterable[str], report_settings: ReportSettings
) -> pd.DataFrame:
    """Drop from `table` each column `<any prefix>_<type>` of a sensitive type.

    One of `crime_types` can end with another, so a column belongs to the longest that matches.
    """
    longest_first = sorted(crime_types, key=len, reverse=True)

    def is_sensitive_column(column: str) -> bool:
        crime_type = next((name for name in longest_first if column.endswith(f"_{name}")), None)
        return crime_type is not None and report_settings.is_sensitive(crime_type)

    return table.drop(columns=list(filter(is_sensitive_column, table.columns)))


def read_public_labels(
    home: Home, dataset: Dataset, report_settings: ReportSettings, model: str | None = None
) -> pd.DataFrame:
    """Return a redacted row per image of `dataset`, with any held-out predictions of `model`."""
    labels = home.table(f"{dataset.name}/labels").drop(columns="geometry")
    if model:
        predictions = read_predictions(home.asset(f"{dataset.name}/models/{slug(model)}"))
        assert predictions is not None
        labels = labels.merge(predictions.filter(regex="^(image_id|fold|predicted_.*)$"), "left")
    return redact_labels(labels, report_settings, dataset.city.min_crimes)


def read_public_zones(
    home: Home, dataset: Dataset, report_settings: ReportSettings
) -> gpd.GeoDataFrame:
    """Return the zones of `dataset`, with each model's means taken over the redacted labels.

    Counts by zone stay. A mean share over all types could be solved for one place's records.
    """
    zones = gpd.read_parquet(home.asset(f"{dataset.name}/zones") / ZONES_FILE)
    crime_types = [name.removeprefix("share_") for name in zones.filter(regex="^share_")]
    if not any(map(report_settings.is_sensitive, crime_types)):
        return zones
    zones = zones.filter(regex="^(?!n_images$|share_|predicted_)")
    tables = []
    for model, model_zones in zones.groupby("model", sort=False):
        images = read_public_labels(home, dataset, report_settings, model).dropna(subset="fold")
        tables.append(model_zones.join(average_images_by_zone(model_zones, images), on="zone"))
    return pd.concat(tables)


def redact_labels(
    labels: pd.DataFrame, report_settings: ReportSettings, min_crimes: int
) -> pd.DataFrame:
    """Recompute `labels` over the public types, so that no sensitive count follows by subtraction.

    `n_crimes` is their sum, and shares and predictions are renormalized. An image that reaches
    `min_crimes` only with sensitive records becomes unlabelled, since its label would reveal them.
    """
    crime_types = [name.removeprefix("count_") for name in labels.filter(regex="^count_")]
    if (public_types := report_settings.filter_public_types(crime_types)) == crime_types:
        return labels
    labels = drop_sensitive_columns(labels, crime_types, report_settings)
    counts = labels[[f"count_{name}" for name in public_types]]
    labels["n_crimes"] = counts.sum(axis=1).astype(int)
    labels["labelled"] &= labels["n_crimes"] >= min_crimes
    for prefix, values in (("share", counts), ("predicted", labels.filter(regex="^predicted_"))):
        shares = values.div(values.sum(axis=1).clip(lower=1e-12), axis=0)
        for column in shares:
            labels[f"{prefix}_{column.partition('_')[2]}"] = shares[column].where(
                labels["labelled"]
            )
    if "fold" in labels:
        labels["fold"] = labels["fold"].where(labels["labelled"])
    return labels
