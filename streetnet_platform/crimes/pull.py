"""Keeps a copy of a portal's crime records up to date, a month at a time."""

import itertools
import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd

from streetnet_platform.common.files import atomic_write
from streetnet_platform.common.progress import progress_bar
from streetnet_platform.crimes.columns import wanted_columns
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.sources.portals.clients import open_portal
from streetnet_platform.sources.portals.portal import Layer, Portal, Window
from streetnet_platform.sources.tables.headers import match_headers

MONTH = "pulled_month"
DEFAULT_YEARS = 2


def date_range(city: CitySettings, today: date) -> tuple[date, date]:
    """The first and last day to pull."""
    portal = city.crimes.portal
    assert portal is not None
    last = min(portal.until or today, today)
    return portal.since or date(last.year - DEFAULT_YEARS, 1, 1), last


def time_field(city: CitySettings) -> str:
    wanted = wanted_columns(city)
    return (wanted["report_time"] or wanted["time"])[0]


def pull_window(portal: Portal, city: CitySettings, layer: Layer, window: Window) -> pd.DataFrame:
    """The needed columns, as text. Row numbers are not, and change with every republication."""
    wanted = wanted_columns(city)
    fields = [names[0] for role, names in wanted.items() if names and "point" not in role]
    table = pd.DataFrame(portal.records(layer, window, fields), dtype=object)
    columns = sorted(set(match_headers(table.columns, wanted).positions.values()))
    if len(table) and not columns:
        raise portal.web.error(f"has none of the columns {', '.join(fields)} in {layer.name}")
    return table.iloc[:, columns].astype("str")


def pull_records(
    city: CitySettings, earlier: tuple[Path, date] | None, out: Path, today: date, checkpoints: Path
) -> tuple[int, int]:
    """Write a file per layer to `out`, with the same bytes for as long as the records stand.

    A month is pulled again if it ends within `lookback_days` of its last pull, which finds
    corrections, or if the server's count for it has changed, which finds late records at any age.
    Other months are copied from `earlier`, the folder and day of the last whole pull, or from
    `checkpoints`, where each month waits as soon as it arrives. Returns the numbers of rows held
    and of months pulled.
    """
    assert city.crimes.portal is not None
    portal = open_portal(city.crimes.portal, city.network)
    folder, last_pull = earlier or (None, today)
    lookback = timedelta(city.crimes.portal.lookback_days)
    months = list(months_of(city, today))

    def refresh(task: tuple[Layer, Window, pd.DataFrame]) -> tuple[pd.DataFrame, bool]:
        layer, month, held = task
        name = f"{_name(month)} {month.end:%Y-%m-%d} {_file_name(layer)}"
        settled = held.empty or month.end.date() <= last_pull - lookback
        if saved := max(checkpoints.glob(f"*/{name}"), default=None):
            held, day = pd.read_parquet(saved), date.fromisoformat(saved.parent.name)
            settled = day == today or month.end.date() <= day - lookback
        if settled and portal.count(layer, month) == len(held):
            return held, False
        table = pull_window(portal, city, layer, month).assign(**{MONTH: _name(month)})
        with atomic_write(checkpoints / str(today) / name) as temporary:
            table.to_parquet(temporary, index=False)
        return table, True

    with portal.web:
        tasks = []
        for layer in portal.layers():
            held = _by_month(_held(folder and folder / _file_name(layer)), months)
            own = (month for month in months if may_hold(layer, month))
            tasks += [(layer, month, held[held[MONTH] == _name(month)]) for month in own]
        parts: dict[Layer, list[pd.DataFrame]] = {}
        months_pulled = 0
        with progress_bar("Pulling records", len(tasks)) as advance:
            for (layer, _, _), (part, pulled) in zip(
                tasks, portal.web.map(refresh, tasks), strict=True
            ):
                parts.setdefault(layer, []).extend([part] if len(part) else [])
                months_pulled += pulled
                advance(1)
    tables = {layer: pd.concat(found) for layer, found in parts.items() if found}
    for layer, table in tables.items():
        table = table[sorted(table.columns)].astype("str")
        table.sort_values(list(table.columns)).to_parquet(out / _file_name(layer), index=False)
    if not tables:
        first, last = date_range(city, today)
        raise portal.web.error(f"({portal.url}) has no records from {first} to {last}")
    return sum(map(len, tables.values())), months_pulled


def months_of(city: CitySettings, today: date) -> Iterator[Window]:
    (first, last), field, zone = date_range(city, today), time_field(city), ZoneInfo(city.timezone)
    starts = pd.date_range(first + timedelta(1), last, freq="MS").date
    edges = [first, *starts, last + timedelta(1)]
    for start, end in itertools.pairwise(datetime.combine(day, time(), zone) for day in edges):
        yield Window(field, start, end)


def epoch_ms(rows: pd.DataFrame, field: str) -> pd.Series | None:
    """The rows' times, if the portal sends them as numbers."""
    found = match_headers(rows.columns, {"time": [field]})
    if not found.has("time") or not str(rows[found.header("time")].iloc[0]).isdecimal():
        return None
    return pd.to_numeric(rows[found.header("time")], errors="coerce")


def _by_month(held: pd.DataFrame, months: Sequence[Window]) -> pd.DataFrame:
    """By their own times where it can, in case an earlier pull drew the edges elsewhere."""
    if held.empty or (times_ms := epoch_ms(held, months[0].field)) is None:
        return held
    edges_ms = [1000 * t.timestamp() for t in (*(m.start for m in months), months[-1].end)]
    names = pd.cut(times_ms, edges_ms, right=False, labels=list(map(_name, months)))
    return held.assign(**{MONTH: names.astype("str")})


def may_hold(layer: Layer, month: Window) -> bool:
    """A year's layer can spill a few hours into its neighbours."""
    margin = timedelta(1)
    return not layer.year or (month.start - margin).year <= layer.year <= (month.end + margin).year


def _name(month: Window) -> str:
    return f"{month.start:%Y-%m-%d}"


def _file_name(layer: Layer) -> str:
    return re.sub(r"\W+", "-", layer.name.lower()) + ".parquet"


def _held(path: Path | None) -> pd.DataFrame:
    return pd.read_parquet(path) if path and path.exists() else pd.DataFrame({MONTH: []})
