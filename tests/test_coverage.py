"""Which days count as complete: ends, gaps, seasons, date resolutions, earlier pulls."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from daily_records import (
    compute_resort_rate,
    date_by_month,
    generate_records,
    join_records,
    thin_records,
)
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data

from streetnet_platform.crimes.coverage.inference import infer_coverage
from streetnet_platform.crimes.coverage.model import to_local_days
from streetnet_platform.crimes.coverage.pull_history import read_snapshots, record_snapshot
from streetnet_platform.crimes.table import read_crimes
from streetnet_platform.errors import InputError
from streetnet_platform.labels.periods import DAY_US, RecordPeriod, format_day
from streetnet_platform.settings.cities import CitySettings


def infer_spans(records, **options):
    """Return each complete span's first day and the day after its last, as text."""
    coverage, _ = infer_coverage(records, "UTC", **options)
    return [(str(start), str(end)) for start, end in coverage.spans]


@given(st.integers(0, 999), st.integers(2, 100))
def test_steady_records_lose_no_days(seed, rate):
    records = generate_records("2020-01-01", "2021-02-03", rate, seed=seed)
    coverage, _ = infer_coverage(records, "UTC")
    assert coverage.contains(to_local_days(records["time"], "UTC")).all()
    assert len(coverage.spans) == 1


@pytest.mark.parametrize("last_day", ["2023-05-31", "2023-06-20", "2023-09-20", "2023-11-30"])
def test_a_resorts_off_season_is_complete(last_day):
    records = generate_records("2021-01-01", last_day, compute_resort_rate)
    assert infer_spans(records) == [
        ("2021-01-01", str(np.datetime64(last_day) + np.timedelta64(1, "D")))
    ]


def test_a_decline_that_earlier_years_had_too_is_complete():
    def compute_rate(days):
        return 40 * (1 + 0.6 * np.cos((days.day_of_year - 200) / 365 * 2 * np.pi))

    records = generate_records("2021-01-01", "2023-12-31", compute_rate)
    assert infer_spans(records) == [("2021-01-01", "2024-01-01")]


def test_an_office_that_closes_at_weekends_leaves_no_gaps():
    records = generate_records("2023-01-02", "2023-12-29", lambda days: 80 * (days.day_of_week < 5))
    assert infer_spans(records) == [("2023-01-02", "2023-12-30")]


def test_late_reports_before_the_first_day_are_not_counted():
    strays = generate_records("2022-12-01", "2022-12-31", 1)
    records = join_records(strays, generate_records("2023-01-01", "2023-11-30"))
    coverage, _ = infer_coverage(records, "UTC")
    assert (coverage.first_day, coverage.leading_count) == (date(2023, 1, 1), len(strays))
    assert f"{len(strays)} records before 2023-01-01" in next(coverage.describe_exclusions())


def test_a_reporting_delay_is_cut_where_most_records_are_in():
    def compute_rate(days):
        return -100 * np.expm1(-np.arange(len(days), 0, -1) / 10)

    ((_, end),) = infer_spans(generate_records("2023-01-01", "2023-10-20", compute_rate))
    assert "2023-09-20" <= end <= "2023-10-06"  # from 95% to 78% of a day's records


@pytest.mark.parametrize("stray_rate", [0, 0.5])
def test_a_gap_is_found_with_or_without_strays_in_it(stray_rate):
    records = join_records(
        generate_records("2020-01-01", "2020-03-04"),
        generate_records("2020-03-05", "2020-03-24", stray_rate),
        generate_records("2020-03-25", "2020-06-30"),
    )
    period = RecordPeriod(infer_coverage(records, "UTC")[0])
    assert period.gaps(0, period.last_us) == [{"since": "2020-03-05", "until": "2020-03-24"}]
    middle = np.array([pd.Timestamp("2020-03-15").value // 1000])
    assert period.coverage(middle, 50 * DAY_US) == pytest.approx(0.8)


def test_a_few_records_years_later_are_strays():
    strays = generate_records("2025-03-01", "2025-03-20", 0.4)
    records = join_records(generate_records("2019-01-01", "2020-12-31"), strays)
    assert infer_spans(records) == [("2019-01-01", "2021-01-01")]


def test_a_full_month_after_a_long_gap_is_complete_but_too_short_for_the_latest_labels():
    recent = generate_records("2025-03-01", "2025-03-31")
    records = join_records(generate_records("2019-01-01", "2020-12-31"), recent)
    assert infer_spans(records) == [("2019-01-01", "2021-01-01"), ("2025-03-01", "2025-04-01")]
    period = RecordPeriod(infer_coverage(records, "UTC")[0])
    assert format_day(period.find_latest_end_us(182 * DAY_US), "UTC") == "2020-12-31"
    assert format_day(period.find_latest_end_us(14 * DAY_US), "UTC") == "2025-03-31"


@pytest.mark.parametrize("day_of_month", [1, 15, 28])
@pytest.mark.parametrize("file_per_month", [False, True])
def test_month_dated_records_cover_their_months_beside_day_dated_ones(day_of_month, file_per_month):
    archive = date_by_month(generate_records("2022-01-01", "2022-12-31"), day_of_month)
    archive["file"] = archive["time"].dt.month if file_per_month else 0
    records = join_records(archive, generate_records("2023-01-01", "2023-03-10", file=99))
    coverage, _ = infer_coverage(records, "UTC")
    assert coverage.spans == [(date(2022, 1, 1), date(2023, 3, 11))]
    assert [start.month for start, _ in coverage.coarse_spans] == list(range(1, 13))


def test_two_dated_months_count_as_59_days_in_the_latest_window():
    records = date_by_month(generate_records("2023-01-01", "2023-02-28"))
    period = RecordPeriod(infer_coverage(records, "UTC")[0])
    half_us = 182 * DAY_US
    (share,) = period.coverage(np.array([period.find_latest_end_us(half_us) - half_us]), half_us)
    assert share * 364 == pytest.approx(59)


def test_year_dated_records_cover_their_years():
    records = generate_records("2020-01-01", "2022-12-31", 2)
    records["time"] = pd.to_datetime(records["time"].dt.strftime("%Y-07-02"), utc=True)
    assert infer_spans(records) == [("2020-01-01", "2023-01-01")]


def test_a_fall_that_a_later_pull_does_not_fill_in_is_real(tmp_path):
    complete = generate_records("2022-01-01", "2023-04-20", 40)
    halved = thin_records(complete, "2023-03-20", 0.5)
    coverage, snapshot = infer_coverage(halved[halved["time"] < "2023-04-10"], "UTC")
    assert abs((coverage.end_day - date(2023, 3, 20)).days) <= 2
    record_snapshot(tmp_path / "pulls.json", snapshot)
    snapshots = read_snapshots(tmp_path / "pulls.json")
    assert infer_spans(halved, snapshots=snapshots)[-1][1] == "2023-04-21"
    assert infer_spans(halved)[-1][1] < "2023-03-23"
    delayed = thin_records(complete, "2023-04-01", 0.5)
    assert infer_spans(delayed, snapshots=snapshots)[-1][1] == "2023-04-01"


def test_a_fall_that_has_lasted_is_real_and_hides_no_half_published_month():
    records = thin_records(generate_records("2022-01-01", "2023-06-30", 80), "2023-03-10", 0.5)
    assert infer_spans(records)[-1][1] == "2023-07-01"
    last_month = records[records["time"] >= "2023-06-01"]
    assert infer_spans(records.drop(last_month.index[::2]))[-1][1] == "2023-06-01"


def test_stated_dates_override_the_inferred_ones():
    records = thin_records(generate_records("2023-01-01", "2023-11-30"), "2023-11-01", 0.4)
    assert infer_spans(records) == [("2023-01-01", "2023-11-01")]
    stated = {"complete_from": date(2023, 2, 10), "complete_until": date(2023, 11, 30)}
    assert infer_spans(records, **stated) == [("2023-02-10", "2023-12-01")]
    assert infer_spans(date_by_month(records), **stated) == [("2023-03-01", "2023-12-01")]
    with pytest.raises(InputError, match=r"complete_until \(2013-11-30\) leave no complete day"):
        infer_spans(records, complete_until=date(2013, 11, 30))


@pytest.mark.parametrize(
    ("last_day", "message"), [("2022-12-31", "is after complete_until"), ("2999-12-31", "future")]
)
def test_impossible_stated_dates_are_refused(last_day, message):
    with pytest.raises(ValueError, match=message):
        CitySettings(
            preset="dc", crimes={"complete_from": "2023-01-01", "complete_until": last_day}
        )


@needs_data
def test_dc_loses_no_day_at_a_weekly_cut_off_and_a_half_published_month_is_caught():
    city = CitySettings(preset="dc")
    with read_crimes(sorted(DATA.glob("crime/dc/dc_201?_shapefile.zip")), city) as table:
        records = table.database.sql("SELECT time, hash(file) AS file FROM crimes").df()
    days = to_local_days(records["time"], city.timezone)
    for last_day in pd.date_range(end="2019-12-28", periods=105, freq="7D").date:
        coverage, _ = infer_coverage(records[days <= np.datetime64(last_day)], city.timezone)
        assert (coverage.first_day, coverage.last_day, coverage.list_gaps()) == (
            date(2017, 1, 1),
            last_day,
            [],
        )
    is_kept = (days < np.datetime64("2019-11-01")) | (records.index % 2 == 0)
    halved = records[is_kept & (days < np.datetime64("2019-12-01"))]
    assert infer_coverage(halved, city.timezone)[0].last_day == date(2019, 10, 31)
