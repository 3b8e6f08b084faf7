"""The table of a forecast's city-wide totals, from which zones get their intervals too."""

from pathlib import Path

import pandas as pd

from streetnet_platform.errors import InputError
from streetnet_platform.forecasting.intervals import CityTotals, append_total

TOTALS_FILE = "totals.parquet"
# The `type` of the last row.
ALL_TYPES = "all types"


def build_totals_table(
    totals: CityTotals, types: list[str], dates: tuple[str, str]
) -> pd.DataFrame:
    """Return a row for each of `types` and a last one for their sum, for the period of `dates`."""
    low, high = totals.compute_intervals(totals.expected)
    return pd.DataFrame(
        {
            "type": [*types, ALL_TYPES],
            "since": dates[0],
            "until": dates[1],
            "forecast": totals.expected,
            "low": low,
            "high": high,
            "level_variance": totals.level_variance,
            "district_dispersion": totals.district_dispersion,
        }
    )


def read_totals_table(forecast_directory: Path) -> pd.DataFrame:
    """Read the table of totals in `forecast_directory`."""
    if not (path := forecast_directory / TOTALS_FILE).exists():
        raise InputError(f"An earlier release made {forecast_directory}: `streetnet run` first.")
    return pd.read_parquet(path)


def compute_zone_intervals(zones: pd.DataFrame, totals_table: pd.DataFrame) -> pd.DataFrame:
    """Return the 90% intervals of the `forecast_<type>` columns of `zones`, and of their total."""
    types = list(totals_table["type"][:-1])
    columns = ["forecast", "level_variance", "district_dispersion"]
    totals = CityTotals(*totals_table[columns].to_numpy().T)
    expected = append_total(zones[[f"forecast_{name}" for name in types]].to_numpy(float))
    low, high = totals.compute_intervals(expected)
    intervals = {
        "total_forecast": expected[:, -1],
        "total_low": low[:, -1],
        "total_high": high[:, -1],
    }
    for index, name in enumerate(types):
        intervals |= {f"low_{name}": low[:, index], f"high_{name}": high[:, index]}
    return pd.DataFrame(intervals, zones.index)
