"""The published totals of each type, against the rate that generated the records."""

import numpy as np
import pytest
from daily_records import (
    IDENTITY,
    compute_resort_rate,
    create_history,
    date_by_month,
    generate_records,
    join_records,
    run_forecast,
)

from benchmarks.forecast_accuracy import evaluate_cities
from streetnet_platform.errors import NotRunError
from streetnet_platform.experiments.forecasting import run_backtest
from streetnet_platform.reports.forecast_findings import describe_forecast
from streetnet_platform.reports.forecasts import forecast_table


def compute_totals(records):
    """Return the period's first day, and the total of each type."""
    city = create_history(records)
    period = city.history.calendar.forecast_period
    expected = city.history.forecast_level(period).expected[:-1]
    return city.history.calendar.format_day(period[0]), dict(zip(city.types, expected, strict=True))


@pytest.mark.parametrize(
    ("last_day", "since", "expected"),
    [
        ("2023-11-30", "2023-12-01", 455),
        ("2023-05-31", "2023-06-01", 5460),
        ("2023-07-31", "2023-08-01", 2160),
    ],
)
def test_a_resort_is_forecast_at_the_rate_of_the_coming_season(last_day, since, expected):
    records = generate_records("2021-01-01", last_day, compute_resort_rate)
    assert compute_totals(records) == (since, {"theft": pytest.approx(expected, rel=0.12)})


@pytest.mark.parametrize("last_day", ["2023-05-31", "2023-11-30"])
def test_each_type_has_its_own_season(last_day):
    def compute_rate(days):
        return 3 * (1 + 0.8 * np.cos((days.day_of_year - 200) / 365 * 2 * np.pi))

    records = join_records(
        generate_records("2021-01-01", last_day, compute_rate, "bicycle"),
        generate_records("2021-01-01", last_day, 20, seed=1),
    )
    days = records["time"].max().ceil("D") + np.arange(91) * np.timedelta64(1, "D")
    expected = {"theft": 1820, "bicycle": sum(map(compute_rate, days))}
    assert compute_totals(records)[1] == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("factor", [2, 0.5])
def test_a_level_shift_four_months_ago_is_followed(factor):
    records = generate_records(
        "2022-01-01", "2023-12-31", lambda days: np.where(days >= "2023-09-01", 20 * factor, 20)
    )
    assert compute_totals(records)[1] == {"theft": pytest.approx(1820 * factor, rel=0.08)}


@pytest.mark.parametrize("first_new_day", ["2023-10-01", "2023-12-24"])
def test_a_recoded_type_is_forecast_under_its_new_name(first_new_day):
    thefts = generate_records("2022-01-01", "2023-12-31", 10, "THEFT")
    thefts.loc[thefts["time"] >= first_new_day, "type"] = "LARCENY"
    records = join_records(
        thefts, generate_records("2022-01-01", "2023-12-31", 10, "ROBBERY", seed=1)
    )
    expected = {"THEFT": 0, "LARCENY": 910, "ROBBERY": 910}
    assert compute_totals(records)[1] == pytest.approx(expected, rel=0.08, abs=1)
    assert "when LARCENY rose" in " ".join(create_history(records).describe_inputs())


@pytest.mark.parametrize(("last_day", "expected"), [("2023-12-10", 182), ("2023-06-30", 0)])
def test_a_silent_type_is_late_at_first_and_then_retired(last_day, expected):
    records = join_records(
        generate_records("2022-01-01", last_day, 2, "fraud"),
        generate_records("2022-01-01", "2023-12-31", seed=1),
    )
    assert compute_totals(records)[1]["fraud"] == pytest.approx(expected, rel=0.15, abs=1)


def test_a_month_dated_archive_before_day_dated_files_changes_no_total():
    archive = date_by_month(generate_records("2021-01-01", "2023-06-30", file="archive.csv"), 15)
    result = run_forecast(join_records(archive, generate_records("2023-07-01", "2023-12-20")))
    assert (result.dates["since"], result.dates["until"]) == ("2023-12-21", "2024-03-20")
    assert result.totals["forecast"].iloc[-1] == pytest.approx(1820, rel=0.06)


def test_a_recent_month_after_a_long_gap_starts_the_forecast():
    recent = generate_records("2023-11-01", "2023-11-30", seed=1)
    result = run_forecast(join_records(generate_records("2021-01-01", "2022-06-30"), recent))
    assert result.dates["since"] == "2023-12-01"
    assert result.totals["forecast"].iloc[-1] == pytest.approx(1820, rel=0.1)


def test_a_short_history_is_tuned_on_shorter_periods_and_says_so():
    result = run_forecast(generate_records("2023-01-01", "2023-04-30"))
    assert (result.dates["since"], result.dates["until"]) == ("2023-05-01", "2023-07-30")
    total = result.totals.iloc[-1]
    assert total["low"] < 1820 < total["high"]
    assert total["forecast"] == pytest.approx(1820, rel=0.1)
    for sentences in (forecast_table(result.scores).notes, describe_forecast(result.scores)):
        assert "periods of 40 days, and not of 91" in " ".join(sentences)
    with pytest.raises(NotRunError, match="complete for 20 days, and a forecast needs 3 whole"):
        run_forecast(generate_records("2023-01-01", "2023-01-20"))


def test_every_type_is_forecast_or_pooled_under_a_name_that_is_shown(monkeypatch):
    monkeypatch.setattr("streetnet_platform.experiments.forecast_dataset.MAX_NAMED_TYPES", 1)
    rare_types = ["Homicide", "fraud", "littering", "Rape", "child abuse"]
    tables = [
        generate_records("2023-01-01", "2023-06-30", 0.5, name, seed=len(name))
        for name in rare_types
    ]
    records = join_records(generate_records("2023-01-01", "2023-06-30"), *tables)
    city = create_history(records)
    result = run_backtest(city, None, IDENTITY)
    assert city.types == ["theft", "Homicide", "other_sensitive_types", "other_types"]
    assert result.streets.filter(regex="^recorded_").sum(axis=None) == len(records)
    notes = " ".join(city.describe_inputs())
    assert "as other_types: fraud; littering." in notes
    assert "as other_sensitive_types: Rape; child abuse." in notes


def test_totals_and_their_intervals_hold_in_generated_cities():
    table = evaluate_cities(range(2000, 2008))
    types = table[(table["area"] == "city") & ~table["is_total"]]
    assert types["is_close"].mean() >= 0.9
    assert 0.85 <= table.loc[table["area"] == "zone", "is_covered"].mean() <= 0.97
    assert table.loc[table["area"] == "city", "is_covered"].mean() >= 0.85
