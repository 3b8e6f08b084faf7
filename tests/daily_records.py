"""Generated records with a given daily rate, for the tests of coverage and of forecasts."""

import numpy as np
import pandas as pd
from support import degrees

from streetnet_platform.crimes.coverage.inference import infer_coverage
from streetnet_platform.experiments.forecast_dataset import CityHistory
from streetnet_platform.experiments.forecasting import run_backtest
from streetnet_platform.settings.project import ReportSettings
from streetnet_platform.streets.network import Network, merge_streets

IDENTITY = {"dataset": "t", "split": "", "synthetic": True, "unit": "streets", "mlflow_run_id": ""}


def create_roads(lines, names=None):
    ends = np.array(lines, float)
    start, end = degrees(ends[:, 0]), degrees(ends[:, 1])
    columns = {f"start_{k}": v for k, v in start.items()} | {f"end_{k}": v for k, v in end.items()}
    return pd.DataFrame(columns).assign(name=names, road_class="residential")


EAST_WEST_LINES = [[(0, y), (1500, y)] for y in range(0, 1501, 100)]
LINES = [*EAST_WEST_LINES, *np.flip(EAST_WEST_LINES, axis=2)]
NETWORK = Network(merge_streets(create_roads(LINES)))
# Every type leans towards the same busy streets.
STREET_WEIGHTS = np.random.default_rng(0).gamma(0.4, size=len(NETWORK.table))


def generate_records(first_day, last_day, rate=20, crime_type="theft", file="crimes.csv", seed=0):
    """`rate` is the records per day: a number, or a function of the days."""
    rng, days = np.random.default_rng(seed), pd.date_range(first_day, last_day, tz="UTC")
    days = days.repeat(rng.poisson(rate(days) if callable(rate) else rate, len(days)))
    weights = STREET_WEIGHTS / STREET_WEIGHTS.sum()
    streets = NETWORK.table.iloc[rng.choice(len(weights), len(days), p=weights)]
    return (
        pd.DataFrame(streets[["latitude", "longitude"]])
        .reset_index(drop=True)
        .assign(
            time=days + pd.to_timedelta(rng.integers(24 * 60, size=len(days)), "min"),
            type=crime_type,
            true_position=True,
            file=file,
        )
    )


def join_records(*tables):
    return pd.concat(tables, ignore_index=True)


def date_by_month(records, day_of_month=1):
    times = records["time"]
    return records.assign(
        time=times.dt.normalize() + pd.to_timedelta(day_of_month - times.dt.day, "D")
    )


def thin_records(records, first_day, share):
    is_kept = np.random.default_rng(1).random(len(records)) < share
    return records[(records["time"] < first_day) | is_kept]


def compute_resort_rate(days):
    return np.where(days.month.isin([6, 7, 8]), 60, 5)


def create_history(records, period_days=91, network=NETWORK):
    coverage, _ = infer_coverage(records, "UTC")
    return CityHistory.create(
        network, records, coverage, period_days, True, ReportSettings().is_sensitive
    )


def run_forecast(records, period_days=91):
    return run_backtest(create_history(records, period_days), None, IDENTITY)
