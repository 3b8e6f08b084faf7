"""Recognises a crime file's columns, by their headers and by what is in them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streetnet_platform.common.arrays import Floats
from streetnet_platform.errors import AmbiguousError, InputError
from streetnet_platform.sources.tables.headers import GEOMETRY_HEADERS
from streetnet_platform.sources.tables.parts import parts_of
from streetnet_platform.survey.sample import Column, Sample
from streetnet_platform.survey.time_columns import time_columns

LATITUDE = r"(\b|geo|wgs)lat(\b|itud)|breite"
LONGITUDE = r"(\b|geo|wgs)(lon|long|lng)\b|longitud|l(ä|ae)nge"
X, Y = (
    rf"\b{axis}\b|^{axis}(coord|block)|(geo|point|coord|map){axis}$|{name}"
    for axis, name in (("x", "easting|^e(ast)?$"), ("y", "northing|^n(orth)?$"))
)
TYPE = r"offen[cs]e|ofns|crime|\bcrm\b|type|categor|delito|natureza|delikt|infraction|nibrs"
OFFENCE = (
    r"(?i)theft|larceny|burglar|robbery|assault|battery|homicide|murder|vandal|mischief|fraud"
    r"|arson|drug|narcotic|shoplift|violen|anti-social|criminal damage|break and enter|stolen"
    r"|robo|hurto|furto|roubo|homicidio|\bvol\b|diebstahl|einbruch|diefstal"
)
ID = r"(case|crime|incident|report|offen[cs]e|complaint|cmplnt|event).*(id|num|number|no|nbr)$"
ID += r"|^(id|ccn|dr no|\w+ key)$"
# An archive may have a table of each kind for every month. We look at one of each.
MAX_KINDS_OF_PART = 12
TIME_ROLES, POSITION_ROLES = {"time", "year"}, {"position", "latitude", "longitude", "x", "y"}


@dataclass(frozen=True)
class Recognised:
    # Role -> header.
    columns: dict[str, str]
    # Latitude and longitude, where the file has degrees.
    middle: tuple[float, float] | None


def recognise(
    path: Path, layers: Sequence[str], known: Mapping[str, str], needs_type: bool
) -> Recognised:
    """The columns of the part that looks most like a table of crimes, with those `known`."""
    with parts_of(path, layers, "crimes.layer") as parts:
        kinds = {re.sub(r"\d+", "", part.name): part for part in reversed(parts)}
        samples = [Sample.of(part) for part in list(kinds.values())[::-1][:MAX_KINDS_OF_PART]]
    if not (samples := [sample for sample in samples if sample.columns]):
        raise InputError(f"{path}: the file has no rows.")
    sample = max(samples, key=_likeness_to_crimes)
    position, middle = next(_positions(sample), (None, None))
    columns = {"id": found.header} if (found := _id_column(sample)) else {}
    columns |= {} if known.keys() & TIME_ROLES else time_columns(sample)
    if needs_type and "type" not in known:
        columns["type"] = _type_column(sample).header
    if position is None or known.keys() & POSITION_ROLES:
        position = _ask_for_position(sample, known)
    if "hour" in known or "time_of_day" in known:
        columns = {k: v for k, v in columns.items() if k not in ("time_of_day", "hour", "minute")}
    return Recognised(columns | position | dict(known), middle)


def _likeness_to_crimes(sample: Sample) -> tuple[bool, float]:
    return bool(next(_positions(sample), None)), max(c.share(OFFENCE) for c in sample.columns)


def _positions(sample: Sample) -> Iterator[tuple[dict[str, str], tuple[float, float] | None]]:
    """Each way to read a position, those in degrees first."""
    found: list[tuple[dict[str, str], Floats, Floats]] = []
    for north, east in ((LATITUDE, LONGITUDE), (Y, X)):
        ys, xs = sample.called(north), sample.called(east)
        for y, x in zip(
            (c for c in ys if c not in xs), (c for c in xs if c not in ys), strict=False
        ):
            in_geometry = y.header in GEOMETRY_HEADERS
            named = {} if in_geometry else {"latitude": y.header, "longitude": x.header}
            found.append((named, y.numbers(), x.numbers()))
    for column in sample.called(""):
        if column.share(r"\d[.,]\d+\D+\d+[.,]\d|(?i:point)") > 0.5:
            found.append(({"position": column.header}, *column.points()))  # type: ignore[arg-type]
    projected = []
    for named, *axes in found:
        if min(np.isfinite(axis).mean() for axis in axes) > 0.5:
            north_deg, east_deg = (float(np.nanmedian(axis)) for axis in axes)
            if max(abs(north_deg), abs(east_deg)) <= 180:
                yield named, (north_deg, east_deg)
            else:
                roles = {"latitude": "y", "longitude": "x"}
                projected.append({roles.get(role, role): name for role, name in named.items()})
    yield from ((named, None) for named in projected)


def _ask_for_position(sample: Sample, known: Mapping[str, str]) -> dict[str, str]:
    if any(
        known.keys() >= roles for roles in ({"position"}, {"latitude", "longitude"}, {"x", "y"})
    ):
        return {}
    partners = {"latitude": "longitude", "longitude": "latitude", "x": "y", "y": "x"}
    role = next((partners[role] for role in known if role in partners), "latitude")
    problem = f"{sample.part}: cannot tell which column holds the {role}"
    raise AmbiguousError(problem, f"crimes.columns.{role}", sample.headers)


def _type_column(sample: Sample) -> Column:
    """The coarsest grouping of offences, since a model needs many crimes of each type."""
    words = [column for column in sample.called("") if column.share(r"[^\W\d]{3}") > 0.5]
    offences = [column for column in words if column.share(OFFENCE) >= 0.1]
    if offences:
        most = max(column.share(OFFENCE) for column in offences)
        rivals = [column for column in offences if column.share(OFFENCE) >= most / 2]
        return min(rivals, key=lambda c: (c.cells.nunique() < 4, c.cells.nunique()))
    if len(named := sample.called(TYPE)) == 1:
        return named[0]
    if not (named or words):
        raise AmbiguousError(
            f"{sample.part}: has no column of offences", "crimes.type", (), "theft"
        )
    problem = (
        f"{sample.part}: cannot tell which column holds the offence "
        "(if none does, crimes.type gives every row one type)"
    )
    raise AmbiguousError(problem, "crimes.columns.type", [c.header for c in named or words])


def _id_column(sample: Sample) -> Column | None:
    """Not a row number: that starts again in each file, whose records would replace the others."""

    def identifies(column: Column) -> bool:
        counted = column.share(r"^\d{1,6}(\.0)?$") > 0.9 and column.is_called(r"^id$|key")
        return column.cells.nunique() > 0.8 * len(column.cells) and not counted

    return next(filter(identifies, sample.called(ID)), None)
