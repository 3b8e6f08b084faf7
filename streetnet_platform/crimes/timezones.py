"""Where on Earth a time zone is used, going by the city that each zone is named after."""

import math
import re
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np

from streetnet_platform.common.geometry import distance_km

# Brownsville is 2,000 km from Chicago. Beyond that, a nearer city must share the clock or country.
OWN_REACH_KM, ALIKE_REACH_KM = 2500, 1500


@cache
def _table() -> list[tuple[str, ...]]:
    """Rows of a country, degrees and minutes north and east, and a zone."""
    text = (files("tzdata") / "zoneinfo" / "zone.tab").read_text(encoding="utf-8")
    return re.findall(r"(?m)^(\w\w)\t([+-]\d\d)(\d\d)\d*([+-]\d\d\d)(\d\d)\d*\t(\S+)", text)


@cache
def _cities() -> dict[str, tuple[float, float]]:
    return {name: (_degrees(*parts[:2]), _degrees(*parts[2:])) for _, *parts, name in _table()}


def _degrees(whole: str, minutes: str) -> float:
    return float(whole) + float(whole[0] + minutes) / 60


def _offsets(zone: str) -> list[timedelta | None]:
    return [datetime(2024, month, 15, tzinfo=ZoneInfo(zone)).utcoffset() for month in (1, 7)]


def _distances_km(position: tuple[float, float]) -> dict[str, float]:
    apart_km = distance_km(np.array(list(_cities().values())), np.array(position))
    return dict(zip(_cities(), apart_km.tolist(), strict=True))


def nearest_zone(position: tuple[float, float]) -> str:
    apart_km = _distances_km(position)
    return min(apart_km, key=apart_km.__getitem__)


def remoteness(position: tuple[float, float], zone: str) -> float:
    """Above 1 where the zone cannot be the local one. UTC fits anywhere, so it gives 0."""
    if zone not in _cities() and (zone.startswith("Etc/") or "/" not in zone):
        return 0
    if abs(position[0]) > 90 or abs(position[1]) > 180:
        return math.inf
    apart_km, offsets = _distances_km(position), set(_offsets(zone))
    country = {row[-1]: row[0] for row in _table()}
    # An alias, such as US/Pacific, has no city of its own.
    reach_km = ALIKE_REACH_KM if zone in country else OWN_REACH_KM
    alike_km = [
        km
        for name, km in apart_km.items()
        if km < reach_km and (country[name] == country.get(zone) or offsets & set(_offsets(name)))
    ]
    own = apart_km.get(zone, math.inf) / OWN_REACH_KM
    return min([own, *(0.5 + 0.5 * km / reach_km for km in alike_km)])
