"""Forecasts each period from the records before it, and last of all the period to come."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.forecasting.calendar import SCORED_PERIOD_COUNT, TUNING_PERIOD_COUNT, Period
from streetnet_platform.forecasting.history import History, Past
from streetnet_platform.forecasting.intervals import (
    CityTotals,
    append_total,
    calibrate_level_variance,
    compute_street_intervals,
    fit_district_dispersion,
    fit_street_dispersion,
)
from streetnet_platform.forecasting.level import Level
from streetnet_platform.forecasting.models import Evidence, Forecaster


@dataclass(frozen=True)
class Forecast:
    """Arrays are (streets, types)."""

    expected: Floats
    low: Ints
    high: Ints


@dataclass(frozen=True)
class ScoredPeriod:
    days: Period
    recorded: Floats
    # An even rate per metre, at last year's level.
    even: Floats
    forecasts: Mapping[str, Forecast]


@dataclass(frozen=True)
class Backtest:
    periods: list[ScoredPeriod]
    coming: Mapping[str, Forecast]
    # By forecaster: its level in each of `periods`, and then in the coming one.
    levels: Mapping[str, list[Level]]

    def estimate_totals(self, model: str, xy_m: Floats) -> CityTotals:
        """Return the coming totals of `model`, with its backtest errors on streets at `xy_m`."""
        *past_levels, level = self.levels[model]
        recorded = np.array([period.recorded for period in self.periods])
        expected = np.array([period.forecasts[model].expected for period in self.periods])
        variance = calibrate_level_variance(
            level.variance,
            np.array([past.expected for past in past_levels]),
            np.array([past.variance for past in past_levels]),
            append_total(recorded.sum(axis=1)),
        )
        return CityTotals(
            level.expected, variance, fit_district_dispersion(xy_m, expected, recorded)
        )


def backtest(history: History, forecasters: Mapping[str, Forecaster]) -> Backtest:
    """Each forecaster is tuned afresh for each period, on the periods just before it."""
    calendar = history.calendar
    first_scored_index = max(1, len(calendar.backtest_periods) - SCORED_PERIOD_COUNT)
    evidence: dict[str, list[list[Evidence]]] = {name: [] for name in forecasters}
    levels: dict[str, list[Level]] = {name: [] for name in forecasters}
    level_models = {forecaster.level for forecaster in forecasters.values()}
    periods = []
    for index, period in enumerate([*calendar.backtest_periods, calendar.forecast_period]):
        past, recorded = history.build_maps(period[0]), history.count_records(period)
        is_scored = index >= first_scored_index
        period_levels = {model: model(history, period) for model in level_models if is_scored}
        forecasts: dict[str, Forecast] = {}
        for name, forecaster in forecasters.items():
            level, earlier = (
                period_levels.get(forecaster.level),
                evidence[name][-TUNING_PERIOD_COUNT:],
            )
            forecast, period_evidence = _forecast(forecaster, past, level, earlier, recorded)
            evidence[name].append(period_evidence)
            if forecast and level:
                forecasts[name] = forecast
                levels[name].append(level)
        if is_scored and period != calendar.forecast_period:
            last_year = history.project_last_year(period).expected[:-1]
            even = np.outer(past.length_m / past.length_m.sum(), last_year)
            periods.append(ScoredPeriod(period, recorded, even, forecasts))
    return Backtest(periods, forecasts, levels)


def _forecast(
    forecaster: Forecaster,
    past: Past,
    level: Level | None,
    earlier: Sequence[Sequence[Evidence]],
    recorded: Floats,
) -> tuple[Forecast | None, list[Evidence]]:
    """Return the forecast, if the period has a `level`, and the period's own evidence.

    `recorded` serves only for that evidence, which later periods are tuned on.
    """
    by_type = [
        (np.concatenate([maps for maps, _ in each]), np.concatenate([counts for _, counts in each]))
        for each in zip(*earlier, strict=True)
    ]
    weights = forecaster.weights(by_type) if level else []
    shapes, evidence = forecaster.shapes(past), []
    expected = np.zeros(recorded.shape, np.float32)
    low, high = np.zeros((2, *recorded.shape), np.int32)
    for index, counts in enumerate(recorded.T):
        maps = shapes(index)
        evidence.append((maps[counts > 0], counts[counts > 0]))
        if level:
            expected[:, index] = level.expected[index] * (maps @ weights[index].astype(np.float32))
            dispersion = fit_street_dispersion(
                [period[index] for period in earlier], weights[index]
            )
            low[:, index], high[:, index] = compute_street_intervals(
                expected[:, index], dispersion + level.variance[index]
            )
    return (Forecast(expected, low, high) if level else None), evidence
