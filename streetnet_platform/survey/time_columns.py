"""Recognises the columns that say when a crime happened."""

import re
from datetime import date

import pandas as pd

from streetnet_platform.errors import AmbiguousError
from streetnet_platform.sources.tables.clocks import parse_clocks
from streetnet_platform.sources.tables.dates import YEAR_ALONE, parse_day
from streetnet_platform.survey.sample import Column, Sample

DATE = r"date|\bdt\b|\bdat\b|time|when|fecha|\bdata\b|datum|month"
CLOCK = r"time|\bhour|\b(hr|tm|hh)\b|clock|hora|heure|zeit|tijd"
HOUR = r"hour|\bhr\b"
PARTS = {
    "year": r"(\b|rpt|occ)year$|^(yr|yyyy|ano|año|anio|annee|jahr)\b",
    "month": r"month$|^(mo|mon|mes|mois|monat)\b",
    "day": r"(?<!week)(?<!week )day$|^(dia|jour|tag)$",
}
# What a header says of its time, and how much we want that one.
PREFERENCES = {
    r"occ|incident|offen[cs]e|crime|event|commit|hecho|fato": 4,
    r"start|begin|first|\b(fr|from|1)\b": 1,
    r"report|\b(rpt|rptd)\b|dispatch|receiv|call": -1,
    r"\bend|last|\b(to|2)\b|updat|modif|edit|creat|enter|load|chang|clear|clos|birth|approv": -9,
}
FIRST_YEAR = 1950


def time_columns(sample: Sample) -> dict[str, str]:
    """Role -> header."""
    dates = [c for c in sample.called("") if _days(c, c.examples).notna().mean() >= 0.8]
    clocks = [c for c in sample.called("") if c not in dates and _is_clock(c)]
    parts = {
        role: max(sample.called(name), key=_preference, default=None)
        for role, name in PARTS.items()
    }
    by_day = [column for column in dates if (_days(column, column.examples).dt.day != 1).any()]
    if (year := parts["year"]) and not by_day and (parts["day"] or not dates):
        named = {"year": year, "month": parts["month"], "day": parts["month"] and parts["day"]}
        headers = {role: column.header for role, column in named.items() if column}
        return headers | _clock_for(year, clocks, sample)
    chosen = _best_date(by_day or dates, clocks, sample)
    if _has_clock(chosen):
        # A second clock is of use only beside an offset, to show whether that is true.
        marked = chosen.share(r"(Z|\+00(:?00)?)$") > 0.5
        clocks = [clock for clock in clocks if marked and not clock.is_called(HOUR)]
    return {"time": chosen.header} | _clock_for(chosen, clocks, sample)


def _preference(column: Column) -> int:
    return sum(worth for pattern, worth in PREFERENCES.items() if column.is_called(pattern))


def _best_date(dates: list[Column], clocks: list[Column], sample: Sample) -> Column:
    best = max(map(_preference, dates), default=0)
    tied = [column for column in dates if _preference(column) == best]
    days = pd.DataFrame({column.header: _days(column, column.cells[:200]) for column in tied})
    if not tied or ((days.max(axis=1) - days.min(axis=1)).dt.days > 1).mean() > 0.1:
        problem = f"{sample.part}: cannot tell which column holds the time of a crime"
        raise AmbiguousError(problem, "crimes.columns.time", list(days) or sample.headers)
    # They may differ by a day where one is in UTC. The local date stands beside the clock.
    beside = {clock.number - 1 for clock in clocks}
    return max(tied, key=lambda column: (column.number in beside, _has_clock(column)))


def _days(column: Column, cells: pd.Series | list[str]) -> pd.Series:
    """Roughly, since the order of day and month is not yet known."""

    def day(cell: str) -> date | None:
        if number := re.fullmatch(r"(\d+)(\.\d+)?", cell):
            if YEAR_ALONE.fullmatch(cell) or not column.is_called(DATE):
                return None
            if len(number[1]) in (5, 9, 10, 12, 13) and not cell.startswith(("19", "20")):
                seconds = {5: (int(number[1]) - 25_569) * 86_400}.get(len(number[1]))
                return date.fromtimestamp(seconds or int(number[1][:10]))
            cell = cell[:8]
        text = re.sub(r"(T|[\s,:]+)(\d\d?:\d\d|\d{4}$(?<=[-/]\d\d \d{4})).*", "", cell)
        return parse_day(text, "mdy") or parse_day(text, "dmy")

    days = pd.to_datetime(pd.Series(cells, dtype=object).map(day), errors="coerce")
    return days.where(days.dt.year.between(FIRST_YEAR, date.today().year + 1))


def _has_clock(column: Column) -> bool:
    """A plain date may carry a midnight, or two in UTC."""
    if column.share(r"^[\d.]+$") > 0.5:
        return column.share(r"^\d{5}\.0*[1-9]|^\d{10,14}(?<!00000)$") > 0.5
    clocks = {found[0] for cell in column.cells if (found := re.search(r"\d+:\d\d", cell))}
    return len(clocks) > 2 or any(not clock.endswith(":00") for clock in clocks)


def _is_clock(column: Column) -> bool:
    if not (column.is_called(CLOCK) or column.share(r"^\d\d?:\d\d") > 0.9):
        return False
    seconds = parse_clocks(column.examples)
    return sum(each is not None for each in seconds) >= 0.8 * len(seconds)


def _clock_for(day: Column, clocks: list[Column], sample: Sample) -> dict[str, str]:
    def likeness(other: Column) -> tuple[bool, bool, int, int]:
        shared = len(set(day.words.split()) & set(other.words.split()))
        fits = all(day.is_called(sense) for sense in PREFERENCES if other.is_called(sense))
        return fits, not other.is_called(HOUR), shared, -abs(other.number - day.number)

    if not (clock := max(clocks, key=likeness, default=None)) or not likeness(clock)[0]:
        return {}
    if minute := max(sample.called(r"minut|\bmin$"), key=likeness, default=None):
        return {"hour": clock.header, "minute": minute.header}
    return {"time_of_day": clock.header}
