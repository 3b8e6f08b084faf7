"""One table of a police file to typed records: id, time, type and position."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from streetnet_platform.crimes.area import Area
from streetnet_platform.crimes.columns import SPARE, wanted_columns
from streetnet_platform.crimes.offences import SAME_OFFENCE, classify_offences
from streetnet_platform.crimes.positions import PositionReader, axes_of
from streetnet_platform.errors import InputError, mostly_bad_error
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.presets import Preset, preset_named
from streetnet_platform.sources.tables.headers import Loaded, Wanted, plain_header
from streetnet_platform.sources.tables.numbers import code_sql
from streetnet_platform.sources.tables.parts import Part
from streetnet_platform.sources.tables.reader import Connection, load_table
from streetnet_platform.sources.tables.times import ParsedTimes, TimeRules, parse_times

FUTURE = "date in the future"
RECORDS_TABLE = """CREATE TABLE records (
    part INTEGER, row BIGINT, id VARCHAR, time TIMESTAMPTZ, type VARCHAR, offence VARCHAR,
    latitude DOUBLE, longitude DOUBLE, inside BOOLEAN, unreadable VARCHAR, as_written VARCHAR)"""
# The plain headers of a column that holds the next part of a date.
FINER = {"year": r".*(month|monat|mois|maand)|mes|mm?|mon|mo", "month": r".*day|dia|jour|tag|dd?"}


@dataclass(frozen=True)
class ReadPart:
    rows: int
    unused_columns: list[str]
    notes: list[str]


@dataclass(frozen=True)
class RecordReader:
    """Appends to the table `records`. A row that cannot be read says why in `unreadable`."""

    database: Connection
    city: CitySettings
    area: Area

    @property
    def preset(self) -> Preset:
        return preset_named(self.city.preset)

    def read(self, part: Part, number: int) -> ReadPart:
        wanted, crimes = wanted_columns(self.city), self.city.crimes
        loaded = load_table(self.database, part, wanted, SPARE)
        self._require_columns(part, loaded, wanted)
        north, east = axes_of(loaded, wanted, part)
        day, clock = _time_sql(loaded)
        local = None if crimes.clock is None else crimes.clock == "local"
        rules = TimeRules("crimes.date_order", crimes.date_order, self.preset.month_first, local)
        times = parse_times(self.database, part, rules, day, clock)
        _refuse_part_of_a_date(part, loaded, times)
        if crimes.type:
            self.database.execute("UPDATE raw SET type = ?", [crimes.type])
        classify_offences(self.database, self.city)
        headers = ", ".join(dict.fromkeys(map(loaded.header, (north, east))))
        positions = PositionReader(self.database, self.area, crimes.crs)
        positions.read(north, east, f"{part}: columns {headers}")
        self.database.execute(
            f"""INSERT INTO records
            SELECT ?, number, id, instant, crime_type, coalesce(raw.type, raw.code),
                lat, lon, inside,
                CASE WHEN absent IS NOT false OR at_zero THEN 'no position'
                    WHEN NOT coalesce(abs(lat) <= 90 AND abs(lon) <= 180, false)
                        THEN 'unreadable position'
                    WHEN day_text IS NULL THEN 'no time'
                    WHEN instant IS NULL THEN 'unreadable time'
                    WHEN instant > to_timestamp(?) THEN '{FUTURE}'
                    WHEN coalesce(raw.type, raw.code) IS NULL THEN 'no offence' END AS reason,
                CASE WHEN reason IS NOT NULL THEN concat_ws(
                    ' | ', day_text, raw."{north}", {"NULL" if north == east else f"raw.{east}"}
                ) END
            FROM (
                SELECT *, rowid + 1 AS number, {day} AS day_text,
                    coalesce(({clock})::VARCHAR, '') AS clock_text
                FROM raw
            ) AS raw
            LEFT JOIN times ON times.text = day_text AND times.clock = clock_text
            LEFT JOIN points ON points.north = raw."{north}" AND points.east = raw."{east}"
            LEFT JOIN offences ON {SAME_OFFENCE}""",
            [number, _latest_possible_s()],
        )
        self.database.execute(
            """INSERT INTO records (part, unreadable, as_written)
            SELECT ?, 'wrong number of cells', unnest(?::VARCHAR[])""",
            [number, loaded.malformed],
        )
        rows = self._count_unless_mostly_unreadable(part, number)
        return ReadPart(rows, loaded.unused, list(self._notes(loaded, times)))

    def _require_columns(self, part: Part, loaded: Loaded, wanted: Wanted) -> None:
        named = self.city.crimes.columns.model_dump(exclude_none=True)
        if absent := [role for role in named if not loaded.has(role)]:
            names = (f"{named[role]!r} (crimes.columns.{role})" for role in absent)
            raise loaded.missing(part, " or ".join(names))
        for roles in (("report_time", "time"), ("code", "type")):
            names = (name for role in roles for name in wanted[role][:1])
            if not any(map(loaded.has, roles)) and (either := " or ".join(names)):
                raise loaded.missing(part, either)

    def _notes(self, loaded: Loaded, times: ParsedTimes) -> Iterator[str]:
        """Each follows the file's name."""
        if self.preset.codes and not (loaded.has("code", "subcode") or self.city.crimes.type):
            yield "has no offence codes, so theft from auto is counted as theft."
        if times.unit == "year":
            yield "gives only the year of each record, so they are dated 2 July."
        if times.offsets_ignored:
            yield (
                "marks its times with an offset, but they look like local times and are read so. "
                'Set crimes.clock to "local" or "stated" to settle it.'
            )
        odd = self.database.sql(
            "SELECT min(concat_ws(' ', text, clock)) FROM times WHERE bad_clock"
        )
        if example := odd.fetchall()[0][0]:
            yield (
                f"has times of day that cannot be read, as in {example.strip()[:60]!r}. "
                "Those records keep their date."
            )

    def _count_unless_mostly_unreadable(self, part: Part, number: int) -> int:
        reasons = self.database.execute(
            """SELECT unreadable, count(*), arg_min(as_written, coalesce(row, 0)) FROM records
            WHERE part = ? GROUP BY unreadable ORDER BY count(*) DESC""",
            [number],
        ).fetchall()
        rows: int = sum(count for _, count, _ in reasons)
        # A file of nothing but placeholder dates is no error, since the other files may be sound.
        bad = [row for row in reasons if row[0] not in (None, FUTURE)]
        if (unreadable := sum(count for _, count, _ in bad)) > rows / 2:
            reason, _, example = bad[0]
            raise mostly_bad_error(part, unreadable, rows, "rows", reason, example)
        return rows


def _time_sql(loaded: Loaded) -> tuple[str, str]:
    """The date and the time of day, as expressions over `raw`."""
    if loaded.has("report_time"):
        return "report_time", "NULL"
    parts = [code_sql(f'"{role}"') for role in ("year", "month", "day") if loaded.has(role)]
    clock = "time_of_day" if loaded.has("time_of_day") else '"hour"'
    if loaded.has("minute"):
        hour, minute = code_sql('"hour"'), code_sql('"minute"')
        clock = f"{hour} || ':' || coalesce({minute}, '0')"
    return " || ' ' || ".join(parts) or "time", clock


def _refuse_part_of_a_date(part: Part, loaded: Loaded, times: ParsedTimes) -> None:
    finer = FINER.get(times.unit, "(?!)")
    headers = {plain_header(header): header for header in loaded.unused}
    rest = [h for plain, h in headers.items() if re.fullmatch(finer, plain) and "week" not in plain]
    if rest and (times.unit == "year" or loaded.has("month")):
        raise InputError(
            f"{part}: its dates are read as a {times.unit} alone, though it has the column "
            f"{rest[0]!r}. Name the parts as year, month and day in crimes.columns, without time."
        )


def _latest_possible_s() -> float:
    """The slack is for a clock or a time zone that is a little off."""
    return (datetime.now(UTC) + timedelta(days=2)).timestamp()
