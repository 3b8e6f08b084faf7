"""Finds dates that stand in for unknown ones, such as 1900-01-01 or the day of an export."""

import numpy as np

from streetnet_platform.sources.tables.reader import Connection

MIN_RECORDS = 10
# A day stands alone if it has this share of the records within this many days of it.
ALONE_SHARE, NEAR = 0.9, np.timedelta64(60, "D")


def reject_placeholder_dates(database: Connection) -> list[str]:
    """Mark them in the table `records`, and return a note for each."""
    found = database.sql(
        # Converting each row to local time is slow, and all days begin on a quarter of an hour.
        """SELECT to_timestamp(quarter * 900)::DATE AS day, sum(records)::BIGINT AS records FROM (
            SELECT floor(epoch_ms(time) / 900000) AS quarter, count(*) AS records FROM records
            WHERE unreadable IS NULL GROUP BY quarter
        ) GROUP BY day ORDER BY day"""
    ).fetchnumpy()
    days, counts = np.asarray(found["day"], "datetime64[D]"), np.asarray(found["records"])
    running = np.concatenate([[0], np.cumsum(counts)])
    first, past = days.searchsorted(days - NEAR), days.searchsorted(days + NEAR, "right")
    alone = counts >= ALONE_SHARE * (running[past] - running[first])
    if counts[alone | (days == days.astype("datetime64[M]"))].sum() > counts.sum() / 2:
        return []  # the records are dated by month or by year, so any of their dates may be alone
    rows = np.flatnonzero(alone & (counts >= MIN_RECORDS))
    if len(rows):
        database.execute(
            """UPDATE records SET unreadable = 'placeholder date', as_written = time::VARCHAR
            WHERE unreadable IS NULL AND list_contains(?::DATE[], time::DATE)""",
            [days[rows].astype(str).tolist()],
        )
    return [
        f"{counts[row]:,} records are dated {days[row]}, far from all others, and are left out."
        for row in rows
    ]
