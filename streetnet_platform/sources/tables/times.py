"""Turns a column of dates, with or without one of clocks, into instants."""

from dataclasses import dataclass

import pyarrow as pa

from streetnet_platform.sources.tables.clocks import parse_clocks
from streetnet_platform.sources.tables.dates import (
    YEAR_ALONE,
    infer_order,
    parse_day,
    refuse_unknown_months,
)
from streetnet_platform.sources.tables.reader import Connection

_DAY_AND_CLOCK = (
    r"(?i)^(.*?)(?:(?:T|[\s,]+)(\d{1,2}:\d{2}(?::\d{2}(?:[.,]\d+)?)?)\s*(?:([AP])\.?M\.?)?"
    r"\s*(Z|UTC|GMT|[+-]\d{2}(?::?\d{2})?)?)?$"
)
# No epoch time since 1977 and before 2030 looks like this.
_COMPACT = (
    r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))T?"
    r"([01]\d|2[0-3])([0-5]\d)?([0-5]\d)?(?:\.0+)?(Z)?$"
)
# A whole date, and then something that the usual forms of a clock do not cover.
_DAY_AND_REST = r"^(\d{1,4}(?:[-/.]\d\d?[-/.]|-?\pL{3,9}-?)\d{1,4}|\d{8})[T\s,:]+(.+)$"
# Crime is rarest in these hours. Times that put the lull far from them carry a false offset.
QUIET_HOURS, MIN_TIMES, MIN_OFFSET_S, QUIETER = "(3, 4, 5)", 1000, 3 * 3600, 0.6


@dataclass(frozen=True)
class TimeRules:
    """The order of day and month is `order`, else the one that fits the column, else the
    publisher's habit (`month_first`), else an error that names `setting`."""

    setting: str
    order: str | None = None
    month_first: bool = False
    # Whether times are local whatever offset they carry. None lets the column tell.
    local: bool | None = False


@dataclass(frozen=True)
class ParsedTimes:
    # The longest unit that every date is a whole one of: "year", "month" or "day".
    unit: str
    offsets_ignored: bool


def parse_times(
    database: Connection, origin: object, rules: TimeRules, day: str, clock: str = "NULL"
) -> ParsedTimes:
    """Create `times(text, clock, instant, bad_clock)` for these two expressions over `raw`.

    `clock` is '' where there is none. A value with no offset is in the database's time zone.
    `instant` is null where the text is no date. A good date is never lost to its clock.
    """
    database.execute(
        f"""CREATE OR REPLACE TEMP TABLE written AS SELECT * FROM (
            SELECT DISTINCT {day} AS text, coalesce(({clock})::VARCHAR, '') AS clock FROM raw
        ) WHERE text IS NOT NULL"""
    )
    _split(database)
    unit = _read_days(database, origin, rules)
    _read_clocks(database)
    _join(database)
    local = _offsets_are_false(database, rules.local)
    database.execute(
        """CREATE OR REPLACE TEMP TABLE times AS
        SELECT text, clock, CASE
                WHEN seconds IS NOT NULL THEN (
                    if(stated IS NULL OR $local, wall, stated::TIMESTAMP)::DATE
                    + to_seconds(seconds)
                )::TIMESTAMPTZ
                WHEN stated IS NULL OR $local THEN wall::TIMESTAMPTZ ELSE stated END AS instant,
            bad_clock
        FROM readings""",
        {"local": local},
    )
    return ParsedTimes(unit, local and not rules.local)


def _split(database: Connection) -> None:
    """Create `time_parts`. `counted` is the wall time of a number, and its `zone` says where."""
    database.execute(
        """CREATE OR REPLACE TEMP TABLE time_parts AS
        WITH spelt AS (
            SELECT text, CASE WHEN regexp_matches(text, $compact) THEN regexp_replace(
                    replace(regexp_replace(text, $compact, '\\1 \\2:\\3:\\4\\5'), '::', ':00:'),
                    ':(Z?)$', ':00\\1'
                ) ELSE text END AS plain
            FROM (SELECT DISTINCT text FROM written)
        ), split AS (
            SELECT text, unnest(regexp_extract(plain, $usual, ['day', 'hms', 'half', 'zone'])), CASE
                WHEN regexp_full_match(plain, '\\d{12,13}(\\.0+)?') THEN plain::DOUBLE / 1000
                WHEN regexp_full_match(plain, '\\d{9,10}(\\.\\d+)?') THEN plain::DOUBLE
                END AS epoch_s,
                -- A spreadsheet's day number.
                CASE WHEN regexp_full_match(plain, '\\d{5}([.,]\\d+)?')
                    THEN replace(plain, ',', '.')::DOUBLE END AS serial
            FROM spelt
        )
        SELECT text, hms, half, if(epoch_s IS NULL, zone, 'Z') AS zone,
            if(hms = '', regexp_replace(day, $odd, '\\1'), day) AS day,
            if(hms = '', regexp_extract(day, $odd, 2), '') AS odd_clock,
            coalesce(
                make_timestamp(round(epoch_s * 1e6)::BIGINT),
                TIMESTAMP '1899-12-30' + to_seconds(round(serial * 86400))
            ) AS counted
        FROM split""",
        {"compact": _COMPACT, "usual": _DAY_AND_CLOCK, "odd": _DAY_AND_REST},
    )


def _column(database: Connection, query: str) -> list[str]:
    return [row[0] for row in database.execute(f"{query} ORDER BY ALL").fetchall()]


def _read_days(database: Connection, origin: object, rules: TimeRules) -> str:
    texts = _column(database, "SELECT DISTINCT day FROM time_parts WHERE counted IS NULL")
    order = rules.order or infer_order(texts, origin, rules.month_first, rules.setting)
    dates = {text: parse_day(text, order) for text in texts}
    refuse_unknown_months([text for text, day in dates.items() if not day], origin)
    columns = {"day": pa.array(texts, pa.string()), "date": pa.array(dates.values(), pa.date32())}
    database.register("days", pa.table(columns))
    read = {text: day for text, day in dates.items() if day}
    if read and all(map(YEAR_ALONE.fullmatch, read)):
        return "year"
    return "month" if read and all(day.day == 1 for day in read.values()) else "day"


def _read_clocks(database: Connection) -> None:
    texts = _column(
        database,
        """SELECT * FROM (SELECT clock FROM written UNION SELECT odd_clock FROM time_parts)
        WHERE clock <> ''""",
    )
    seconds = pa.array(parse_clocks(texts), pa.int32())
    database.register(
        "clocks", pa.table({"as_text": pa.array(texts, pa.string()), "seconds": seconds})
    )


def _join(database: Connection) -> None:
    """Create `readings`: the `wall` time as written, and the instant `stated` by any offset."""
    database.execute(
        """CREATE OR REPLACE TEMP TABLE readings AS
        WITH timed AS (
            SELECT *, try_cast(nullif(replace(hms, ',', '.'), '') AS TIME) AS "at"
            FROM time_parts LEFT JOIN days USING (day)
        ), walls AS (
            SELECT *, coalesce(counted, date + coalesce("at", TIME '0:00') + to_hours(CASE
                WHEN upper(half) = 'P' AND hour("at") < 12 THEN 12
                WHEN upper(half) = 'A' AND hour("at") = 12 THEN -12 ELSE 0 END)) AS wall
            FROM timed
        ), instants AS (
            SELECT text, wall, odd_clock, hms <> '' AND "at" IS NULL AS bad_hms, CASE
                WHEN zone = '' OR bad_hms THEN NULL
                WHEN zone[1] IN ('+', '-') THEN try_cast(wall::VARCHAR || zone AS TIMESTAMPTZ)
                ELSE timezone('UTC', wall) END AS stated
            FROM walls
        )
        SELECT text, clock, wall, stated, seconds,
            seconds IS NULL AND (bad_hms OR as_text IS NOT NULL) AS bad_clock
        FROM written JOIN instants USING (text)
        LEFT JOIN clocks ON as_text = if(clock = '', odd_clock, clock)"""
    )


def _offsets_are_false(database: Connection, local: bool | None) -> bool:
    """Portals stamp "UTC" on plain dates and on local times. The whole column shows it."""
    if local is not None:
        return local
    ((count, midnights, shift_s, *hours),) = database.execute(
        f"""SELECT count(*), count_if(wall::TIME = TIME '0:00'), max(abs(epoch(shown - wall))),
            count_if(hour(wall) = seconds // 3600), count_if(hour(shown) = seconds // 3600),
            count_if(hour(wall) IN {QUIET_HOURS}), count_if(hour(shown) IN {QUIET_HOURS})
        FROM (SELECT *, stated::TIMESTAMP AS shown FROM readings WHERE stated IS NOT NULL)"""
    ).fetchall()
    if not shift_s:
        return False
    agree_as_written, agree_as_stated, quiet_as_written, quiet_as_stated = hours
    if midnights == count:
        return True
    if agree_as_written or agree_as_stated:  # with the column of clocks
        return bool(agree_as_written > agree_as_stated and 2 * agree_as_written > count)
    telling = count >= MIN_TIMES and shift_s >= MIN_OFFSET_S
    return bool(telling and quiet_as_written < QUIETER * quiet_as_stated)
