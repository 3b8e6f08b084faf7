"""Finds the months and years whose records carry one date for the whole month or year."""

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array

# A file is month-dated if this share of its records has the same day of the month.
FILE_SHARE = 0.95
# A month is month-dated if one day has this share of its records, and this many times the
# records of a median day. The second condition excludes a file that ends on the 1st.
MONTH_SHARE, MIN_MULTIPLE_OF_DAY = 0.8, 5
MIN_RECORD_COUNT = 8
# The table reader dates a bare year 2 July.
YEAR_MARK = "07-02"
DAY = np.timedelta64(1, "D")


def find_coarse_spans(daily_counts: pd.DataFrame) -> Array:
    """Return the months and years that are dated as a whole.

    Args:
        daily_counts: A row per `file` and local `day`, with its `count` of records.

    Returns:
        Sorted, disjoint [start, end) dates of shape (span_count, 2).
    """
    table = daily_counts.assign(month=daily_counts["day"].dt.to_period("M"))
    months = {*_find_months_by_file(table), *_find_months_by_peak(table)}
    dates_by_year = table.groupby(table["day"].dt.year)["day"].unique()
    spans = []
    for month in sorted(months):
        dates = dates_by_year[month.year]
        is_year_dated = len(dates) == 1 and f"{dates[0]:%m-%d}" == YEAR_MARK
        period = month.asfreq("Y") if is_year_dated else month
        spans.append((period.start_time.date(), (period + 1).start_time.date()))
    return np.array(spans, "datetime64[D]").reshape(-1, 2)


def _find_months_by_file(table: pd.DataFrame) -> list[pd.Period]:
    """Return the months of the files that repeat one day of the month, such as the 15th."""
    day_of_month = table["day"].dt.day.mask(table["day"].dt.is_month_end, 31)
    groups = table.groupby([table["file"], day_of_month])
    record_count = groups["count"].transform("sum")
    is_month_dated = (
        (record_count >= FILE_SHARE * table.groupby("file")["count"].transform("sum"))
        & (record_count >= MIN_RECORD_COUNT)
        & (groups["month"].transform("size") >= 2)
    )
    return list(table.loc[is_month_dated, "month"])


def _find_months_by_peak(table: pd.DataFrame) -> list[pd.Period]:
    """Return the months whose records, over all files, fall on one day."""
    counts = table.groupby(["month", "day"])["count"].sum()
    peaks, totals = counts.groupby("month").max(), counts.groupby("month").sum()
    peaks = peaks[(peaks >= MONTH_SHARE * totals) & (peaks >= MIN_RECORD_COUNT)]
    ordinary_days = counts.drop(peaks.index, level="month")
    median_day = ordinary_days.median() if len(ordinary_days) else 0
    return list(peaks.index[peaks >= MIN_MULTIPLE_OF_DAY * median_day])


def spread_counts(counts: Array, span_indices: Array) -> Array:
    """Return daily `counts` (days first), with each [start, end) of `span_indices` averaged."""
    spread = counts.astype(float)
    for start, end in span_indices:
        spread[start:end] = spread[start:end].mean(axis=0)
    return spread
