"""Backtests a city's forecasters, and makes the tables of the coming period."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Floats
from streetnet_platform.evaluation.comparison import difference
from streetnet_platform.evaluation.scores import ForecastScore, write_scores
from streetnet_platform.experiments.forecast_dataset import CityHistory
from streetnet_platform.experiments.forecast_totals import TOTALS_FILE, build_totals_table
from streetnet_platform.experiments.issued_scores import StreetErrors
from streetnet_platform.experiments.results import SCORES_FILE
from streetnet_platform.experiments.tables import scores_table
from streetnet_platform.forecasting.backtest import Backtest, backtest
from streetnet_platform.forecasting.calendar import YEAR_DAYS
from streetnet_platform.forecasting.measures import flagged, measure
from streetnet_platform.forecasting.models import (
    BASELINES,
    HISTORY,
    Forecaster,
    photo_maps,
    road_maps,
    street_history,
)
from streetnet_platform.tracking.tracker import Run

FORECAST_FILE = "forecast.parquet"
# Roads or photos join the published forecast if they clearly add at least this much.
LEAST_WORTH_ADDING = 0.001


@dataclass(frozen=True)
class ForecastResult:
    # A row per forecaster. The tables are of the one that is chosen.
    scores: list[ForecastScore]
    streets: pd.DataFrame
    totals: pd.DataFrame
    # `since` and `until` of the forecast, and with a suffix those of the streets' other columns.
    dates: dict[str, str | None]

    def write(self, output_directory: Path) -> None:
        """Write the scores and the tables into `output_directory`."""
        write_scores(output_directory / SCORES_FILE, self.scores)
        self.streets.to_parquet(output_directory / FORECAST_FILE, index=False)
        self.totals.to_parquet(output_directory / TOTALS_FILE, index=False)


def create_forecasters(city: CityHistory, looks: Floats | None) -> dict[str, Forecaster]:
    """Return the forecasters of `city`. `looks` describe the views around each of its streets."""
    forecasters = BASELINES | {HISTORY: street_history()}
    if not city.network.is_grid:
        forecasters[f"{HISTORY}+roads"] = street_history(
            road_maps(city.network.measures[city.rows])
        )
    if looks is not None:
        forecasters[f"{HISTORY}+photos"] = street_history(photo_maps(looks[city.rows]))
    return forecasters


def run_backtest(
    city: CityHistory,
    looks: Floats | None,
    identity: Mapping[str, object],
    issued_errors: StreetErrors | None = None,
) -> ForecastResult:
    """Score every forecaster on `city`, and forecast the coming period with the chosen one.

    Args:
        city: The records on the streets.
        looks: The embedding of the views around each street, if the city has usable views.
        identity: The fields that every row of scores shares.
        issued_errors: The errors of the last issued forecast, which fill the `error_` columns.
    """
    results = backtest(city.history, create_forecasters(city, looks))
    rows = {name: _score_forecaster(city, results, name, identity) for name in results.coming}
    for name in rows:
        if name.startswith(f"{HISTORY}+"):
            rows[name] = rows[name].replace(added=difference(rows[name], rows[HISTORY]))
    helped = {
        name: added.difference
        for name, row in rows.items()
        if (added := row.added) and added.excludes_zero and added.difference >= LEAST_WORTH_ADDING
    }
    chosen = max(helped, key=helped.__getitem__, default=HISTORY)
    scores = [row.replace(chosen=name == chosen) for name, row in rows.items()]
    streets, dates = _build_streets_table(city, results, chosen, issued_errors)
    calendar = city.history.calendar
    totals = results.estimate_totals(chosen, city.history.xy_m)
    totals_table = build_totals_table(
        totals, city.types, calendar.format_dates(calendar.forecast_period)
    )
    return ForecastResult(scores, streets, totals_table, dates)


def log_scores(
    run: Run, rows: Sequence[ForecastScore], outcomes: Sequence[Mapping[str, Any]]
) -> None:
    """The chosen model has the metrics. Each issued forecast that has been scored is a step."""
    chosen, headline = next(row for row in rows if row.chosen), {"deviance_explained", "hit_rate"}
    run.log_metrics("backtest", chosen.model_dump(include=headline))
    run.log_table("scores", scores_table(rows).to_dict("records"))
    run.client.set_tag(run.run_id, "chosen", chosen.model)
    for step, outcome in enumerate(outcomes):
        run.log_metrics("issued", {name: outcome[name] for name in headline}, step)


def _score_forecaster(
    city: CityHistory, results: Backtest, model: str, identity: Mapping[str, object]
) -> ForecastScore:
    calendar, periods = city.history.calendar, results.periods
    measures = measure(periods, model, city.history.length_m, city.blocks, city.types)
    since, until = calendar.format_dates((periods[0].days[0], periods[-1].days[1]))
    return ForecastScore.model_validate(
        {
            **identity,
            **dict(measures),
            "model": model,
            "since": since,
            "until": until,
            "period_days": calendar.period_days,
            "backtest_days": calendar.backtest_days,
        }
    )


def _build_streets_table(
    city: CityHistory, results: Backtest, model: str, issued_errors: StreetErrors | None
) -> tuple[pd.DataFrame, dict[str, str | None]]:
    """Return a row per street with the coming forecast of `model`, and the dates of its columns."""
    history, calendar = city.history, city.history.calendar
    forecast, last_period = results.coming[model], results.periods[-1]
    last_year = calendar.find_last_days(calendar.end, YEAR_DAYS)
    errors = issued_errors.by_type if issued_errors else pd.DataFrame(index=range(len(city.rows)))
    values_by_prefix = {
        "recorded": history.count_records(last_year).astype(np.int32),
        "forecast": forecast.expected,
        "low": forecast.low,
        "high": forecast.high,
        "error": errors.reindex(columns=city.types).to_numpy(np.float32),
        "backtest_error": last_period.forecasts[model].expected - last_period.recorded,
        "flagged": np.transpose([flagged(e, history.length_m) >= 0.5 for e in forecast.expected.T]),
    }
    columns = {
        f"{prefix}_{name}": values[:, index]
        for index, name in enumerate(city.types)
        for prefix, values in values_by_prefix.items()
    }
    dates_by_suffix = {
        "": calendar.format_dates(calendar.forecast_period),
        "_recorded": calendar.format_dates(last_year),
        "_error": issued_errors.dates if issued_errors else (None, None),
        "_backtest_error": calendar.format_dates(last_period.days),
    }
    dates = {
        f"{name}{suffix}": day
        for suffix, days in dates_by_suffix.items()
        for name, day in zip(("since", "until"), days, strict=True)
    }
    street_ids = city.network.table["street_id"].to_numpy()[city.rows]
    table = pd.DataFrame({"street_id": street_ids, **dates, **columns})
    return table.astype(dict.fromkeys(dates, "str")), dates
