"""What a home holds, as tables with geometry, for notebooks and for export."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import geopandas as gpd
import pandas as pd

from streetnet_platform.evaluation.scores import Score
from streetnet_platform.pipeline.home import Home
from streetnet_platform.sources.tables.gis import as_points
from streetnet_platform.streets.network import Network

# Curves, and the columns that nested figures leave behind where a row has none.
NOT_FLAT = ("precision", "recall", "skill_by_fold", "one_view", "against_best", "added")
# The dates of the `forecast_` and `recorded_` columns, which tables of streets and zones repeat.
FORECAST_DATE_COLUMNS = ["since", "until", "since_recorded", "until_recorded"]


def scores_table(rows: Iterable[Score]) -> pd.DataFrame:
    """Nested figures become columns such as `against_best.difference`."""
    table = pd.json_normalize([row.as_json() for row in rows])
    if "uses_photo" in table:  # gain is what the photo adds
        table.loc[table["uses_photo"].eq(False), ["gain", "gain_low", "gain_high"]] = None
    first = [
        name for name in ("dataset", "task", "model", "split", "skill", "gain") if name in table
    ]
    if "modalities" in table:
        table["modalities"] = table["modalities"].map("+".join, na_action="ignore")
    return table[[*first, *table.columns.drop([*first, *NOT_FLAT], errors="ignore")]]


def places_table(images: pd.DataFrame) -> gpd.GeoDataFrame:
    """A row per place, at its first image, with the mean of any counts, shares and predictions."""
    grouped = images.groupby("place", sort=False)
    means = grouped[list(images.filter(regex="^(n_crimes$|count_|share_|predicted_)"))].mean()
    firsts = grouped[list(images.filter(regex="^(latitude|longitude|fold|synthetic)$"))].first()
    return as_points(firsts.assign(n_images=grouped.size()).join(means).reset_index())


def streets_table(home: Home, city: str, keys: Collection[str]) -> gpd.GeoDataFrame:
    """Every street, with its forecast and its estimate where those of `keys` have them."""
    streets = Network.read(home.asset(f"{city}/streets")).table
    for key in (f"{city}/forecast", f"{city}/estimates"):
        if key in keys and (home.asset(key) / f"{Path(key).name}.parquet").exists():
            # With types that can be blank, a flag stays a flag on a street that has no answer.
            flags = dict.fromkeys((answers := home.table(key)).select_dtypes(bool), "boolean")
            streets = streets.merge(answers.astype(flags), "left", "street_id")
    return streets


def top_streets(streets: pd.DataFrame, types: Sequence[str], count: int) -> pd.DataFrame:
    """For each type, the streets with the highest forecast."""
    figures = ("recorded", "forecast", "low", "high")
    named = streets.assign(street=streets["name"].fillna("unnamed"))
    parts = (
        named.nlargest(count, f"forecast_{kind}")
        .rename(columns={f"{figure}_{kind}": figure for figure in figures})
        .assign(type=kind)
        for kind in types
    )
    columns = ["type", "street", "street_id", "latitude", "longitude", "length_m", *figures]
    columns += FORECAST_DATE_COLUMNS
    return pd.DataFrame(pd.concat(parts, ignore_index=True)[columns])
