"""Street forecasts, from generated records on a small grid of streets."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from daily_records import (
    IDENTITY,
    NETWORK,
    STREET_WEIGHTS,
    create_history,
    create_roads,
    date_by_month,
    run_forecast,
)
from hypothesis import given
from hypothesis import strategies as st
from support import degrees

from streetnet_platform.experiments.forecasting import create_forecasters, run_backtest
from streetnet_platform.forecasting.backtest import backtest
from streetnet_platform.forecasting.measures import flagged
from streetnet_platform.reports.forecast_findings import describe_forecast
from streetnet_platform.streets.network import Network, grid_cells, merge_streets

START = np.datetime64("2020-01-01")


def records(days, seed=0, per_day=16):
    rng, count = np.random.default_rng(seed), days * per_day
    weights = STREET_WEIGHTS / STREET_WEIGHTS.sum()
    streets = NETWORK.table.iloc[rng.choice(len(weights), count, p=weights)]
    hours = pd.to_timedelta(np.sort(rng.uniform(0, 24 * days, count)), "h")
    return (
        pd.DataFrame(streets[["latitude", "longitude"]])
        .reset_index(drop=True)
        .assign(
            time=pd.Timestamp(START, tz="UTC") + hours,
            type=rng.choice(["theft", "robbery", "burglary"], count, p=[0.8, 0.1, 0.1]),
            true_position=True,
            file="crimes.csv",
        )
    )


def test_streets_run_from_junction_to_junction_and_keep_their_ids():
    lines = [[(0, 0), (100, 0)], [(100, 0), (300, 0)], [(200, -50), (200, 80)]]
    streets = merge_streets(create_roads(lines, ["High St", "High St", "Mill Lane"]))
    found = sorted(zip(streets["name"], streets["length_m"].round(), strict=True))
    assert found == [("High St", 100), ("High St", 200), ("Mill Lane", 50), ("Mill Lane", 80)]
    more = merge_streets(create_roads([[(900, 900), (990, 900)], *lines]))
    assert set(streets["street_id"]) < set(more["street_id"])


def test_a_record_is_on_its_nearest_street_or_cell_and_a_far_one_on_none():
    points = pd.DataFrame(degrees([(150, 8), (150, -300)]))
    near, far = NETWORK.street_of(points)
    assert np.linalg.norm(NETWORK.middles_m[near] - NETWORK.in_metres(points)[0]) < 9
    assert far == -1
    grid = Network(grid_cells(**degrees([(150, 8)])))
    assert grid.is_grid
    assert len(grid.table) == 9
    assert grid.table.geometry.iloc[grid.street_of(points)[0]].bounds[1] < points["latitude"][0]


@given(st.integers(0, 99))
def test_exactly_a_twentieth_of_the_length_is_flagged_and_the_densest_first(seed):
    expected, length_m = np.random.default_rng(seed).gamma(1, size=(2, 60)) + 0.01
    share, density = flagged(expected, length_m), expected / length_m
    assert share @ length_m == pytest.approx(0.05 * length_m.sum())
    assert density[share > 0].min() >= density[share == 0].max()


def test_history_beats_both_baselines_and_its_ranges_hold():
    result = run_forecast(records(900))
    rows, coming = {row.model: row for row in result.scores}, result.streets
    ours = rows["street-history"]
    assert (ours.chosen, ours.n_periods) == (True, 4)
    for baseline in ("last-year", "kernel-density"):
        assert ours.deviance_explained > rows[baseline].deviance_explained > 0
    assert ours.pai == pytest.approx(20 * ours.hit_rate)
    assert 0.9 <= ours.ranges_held_busy < 0.99
    assert coming.filter(like="forecast_").sum(axis=None) == pytest.approx(91 * 16, rel=0.06)
    assert np.corrcoef(coming.filter(like="forecast_").iloc[:, 0], STREET_WEIGHTS)[0, 1] > 0.97


@pytest.mark.parametrize("number", [0, 3])
def test_no_later_record_reaches_a_forecast(number):
    town = create_history(records(900))
    history, forecasters = (
        town.history,
        create_forecasters(town, np.c_[STREET_WEIGHTS, STREET_WEIGHTS[::-1]]),
    )
    before = backtest(history, forecasters).periods
    later = history.day >= before[number].days[0]
    kept = ~later | (np.arange(len(later)) % 3 > 0)
    street, kind = (np.where(later, 0, each)[kept] for each in (history.street, history.kind))
    changed = replace(history, street=street, kind=kind, day=history.day[kept])
    after = backtest(changed, forecasters).periods
    assert (after[number].recorded != before[number].recorded).any()
    for model, forecast in before[number].forecasts.items():
        for figure, values in vars(forecast).items():
            assert np.array_equal(getattr(after[number].forecasts[model], figure), values)


def test_photos_join_only_where_they_add_to_a_thin_history():
    thin, noise = (
        create_history(records(300, per_day=2)),
        np.random.default_rng(1).normal(size=(480, 1)),
    )
    for looks, chosen in ((np.log(STREET_WEIGHTS + 0.05)[:, None], "+photos"), (noise, "")):
        rows = run_backtest(thin, looks, IDENTITY).scores
        assert [row.model for row in rows if row.chosen] == [f"street-history{chosen}"]


@pytest.mark.parametrize("by_month", [False, True])
def test_a_half_published_last_month_is_no_fall_in_crime(by_month):
    crimes = records(731)
    december = crimes["time"] >= "2021-12-01"
    if by_month:
        crimes = date_by_month(crimes)
    town = create_history(crimes[~december | (np.arange(len(crimes)) % 2 == 0)])
    assert town.coverage.end_day == date(2021, 12, 1)
    assert "not yet fully published" in next(town.describe_inputs())
    coming = run_backtest(town, None, IDENTITY).streets
    assert coming.filter(like="forecast_").sum(axis=None) == pytest.approx(1456, rel=0.06)


def test_the_summary_gives_each_figure_under_its_own_name():
    crimes = records(900)
    crimes.loc[::300, "type"] = "arson"
    rows = {row.model: row for row in run_forecast(crimes).scores}
    rates = rows["street-history"].hit_rate_by_type
    sentence = list(describe_forecast(list(rows.values())))[1]
    assert f"{rows['last-year'].hit_rate:.0%} for the map of the year before" in sentence
    assert f"{rows['kernel-density'].hit_rate:.0%} for the smoothed one" in sentence
    assert f"3 types, which range from {min(rates.values()):.0%}" in sentence
    assert f"to {max(rates.values()):.0%}" in sentence
    assert sentence.endswith("under 100 records a period: arson.")


def test_a_sensitive_record_leaves_no_trace_on_the_other_types_maps():
    crimes = records(400)
    quiet_streets = NETWORK.table.iloc[np.argsort(STREET_WEIGHTS)[:2]]
    forecasts = []
    for _, street in quiet_streets.iterrows():
        position = street[["latitude", "longitude"]].to_dict()
        record = crimes.iloc[[-1]].assign(type="sex_abuse", **position)
        streets = run_forecast(pd.concat([crimes, record], ignore_index=True)).streets
        forecasts.append(streets["forecast_theft"])
    assert forecasts[0].to_numpy() == pytest.approx(forecasts[1].to_numpy(), rel=0.01)


def test_the_first_record_of_a_type_is_no_surge_and_makes_no_hot_spot():
    crimes, index = records(400), STREET_WEIGHTS.argmin()
    position = NETWORK.table.iloc[index][["latitude", "longitude"]].to_dict()
    record = crimes.iloc[[-1]].assign(type="arson", **position)
    streets = run_forecast(pd.concat([crimes, record], ignore_index=True)).streets
    assert streets["forecast_arson"].sum() < 1
    assert streets["forecast_theft"][index] < 1
