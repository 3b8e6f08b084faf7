"""Issues a city's forecast at past dates, and compares each with what was then recorded.

python -m benchmarks.forecast_replay SETTINGS HOME CITY DATE...
"""

import sys
from pathlib import Path

import numpy as np

from streetnet_platform.crimes.coverage.inference import infer_coverage, read_coverage
from streetnet_platform.crimes.coverage.model import Coverage, to_local_days
from streetnet_platform.experiments.forecast_dataset import CityHistory
from streetnet_platform.experiments.forecasting import run_backtest
from streetnet_platform.forecasting.measures import flagged
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.project import load_settings
from streetnet_platform.streets.network import Network

IDENTITY = {"dataset": "", "split": "", "synthetic": False, "unit": "streets", "mlflow_run_id": ""}


def main(config: str, home_path: str, name: str, *dates: str) -> None:
    settings, home = load_settings(Path(config)), Home.at(Path(home_path))
    city, period_days = settings.cities[name], settings.forecasts[name].period_days
    network, crimes = Network.read(home.asset(f"{name}/streets")), home.table(f"{name}/crimes")
    days = to_local_days(crimes["time"], city.timezone)

    def create_history(end_day: np.datetime64, coverage: Coverage) -> CityHistory:
        arguments = coverage, period_days, bool(city.boundary), settings.report.is_sensitive
        return CityHistory.create(network, crimes[days < end_day], *arguments)

    complete = create_history(days.max(), read_coverage(home.asset(f"{name}/crimes"), city))
    print(
        "| Records before | Period | Forecast [90%] | Recorded | Hit rate |\n|---|---|---|---|---|"
    )
    for end_day in np.array(dates, "datetime64[D]"):
        history = create_history(end_day, infer_coverage(crimes[days < end_day], city.timezone)[0])
        result = run_backtest(history, None, IDENTITY)
        recorded = complete.history.count_records(history.history.calendar.forecast_period)
        hit_rates = [
            flagged(result.streets[f"forecast_{crime_type}"].to_numpy(), network.length_m)
            @ counts
            / counts.sum()
            for crime_type, counts in zip(complete.types, recorded.T, strict=True)
            if counts.sum() >= 100
        ]
        total = result.totals.iloc[-1]
        print(
            f"| {end_day} | {total['since']} to {total['until']} | {total['forecast']:,.0f} "
            f"[{total['low']:,}, {total['high']:,}] | {recorded.sum():,.0f} | "
            f"{np.mean(hit_rates):.3f} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
