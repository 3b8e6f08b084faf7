"""Finds positions that stand in for unknown ones, such as a police station's or a city centre's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streetnet_platform.common.geometry import distance_km
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.sources.tables.reader import Connection

# In six cities' records, no shop has over 4.2 times the records of the twentieth busiest position.
# Boston's six busiest have 7 to 19 times, of every kind of offence.
USUAL_RANK, TIMES_USUAL, MIN_RECORDS = 20, 5, 50
SAME_SPOT_KM = 0.01
THEFT = re.compile("theft|larcen|shoplift|steal", re.IGNORECASE)
# About a metre.
SPOT = "(round(latitude, 5), round(longitude, 5))"


@dataclass(frozen=True)
class PileUp:
    latitude: float
    longitude: float
    records: int
    set_aside: bool


def pile_up_notes(pile_ups: Sequence[PileUp]) -> Iterator[str]:
    meanings = {
        True: "as at a police station. They are kept out of labels and maps. "
        "Where they really happened there, list the position under crimes.real_places.",
        False: "mostly thefts, as at a shopping centre, so they are used. "
        "Where they happened elsewhere, list the position under crimes.false_places.",
    }
    for set_aside, meaning in meanings.items():
        if own := [each for each in pile_ups if each.set_aside == set_aside]:
            spots = ", ".join(f"[{each.latitude:.5f}, {each.longitude:.5f}]" for each in own)
            where = "one position" if len(own) == 1 else f"{len(own)} positions"
            records = sum(each.records for each in own)
            yield f"{records:,} records share {where} ({spots}), {meaning}"


def find_pile_ups(database: Connection, city: CitySettings) -> list[PileUp]:
    """Those of the view `kept` that the user has not ruled on. All to set aside go to `piles`."""
    spots = database.sql(
        f"""SELECT spot[1] AS latitude, spot[2] AS longitude, records FROM (
            SELECT {SPOT} AS spot, count(*) AS records FROM kept WHERE true_position GROUP BY ALL
        ) ORDER BY records DESC, latitude, longitude"""
    ).to_arrow_table()
    positions = np.column_stack([spots["latitude"], spots["longitude"]])
    records = spots["records"].to_numpy()

    def listed(places: Sequence[tuple[float, float]]) -> np.ndarray:
        apart_km = distance_km(positions[:, None], np.reshape(places, (-1, 2)))
        return np.asarray((apart_km <= SAME_SPOT_KM).any(axis=1))

    false, found = listed(city.crimes.false_places), []
    usual = records[min(USUAL_RANK - 1, len(records) // 2)] if len(records) else 0
    suspect = records >= max(MIN_RECORDS, TIMES_USUAL * usual)
    for row in np.flatnonzero(suspect & ~false & ~listed(city.crimes.real_places)):
        latitude, longitude = positions[row].tolist()
        false[row] = not _looks_like_a_shop(database, latitude, longitude)
        found.append(PileUp(latitude, longitude, int(records[row]), bool(false[row])))
    database.register("piles", spots.filter(false))
    return found


def _looks_like_a_shop(database: Connection, latitude: float, longitude: float) -> bool:
    """Mostly theft, and clearly more so than the rest of the city.

    Where no type is named as theft, the commonest type elsewhere stands in for it.
    """
    rows = database.execute(
        f"""SELECT type, count_if({SPOT} = (?, ?)) AS here, count(*) - here AS elsewhere
        FROM kept GROUP BY type ORDER BY elsewhere DESC, type""",
        [latitude, longitude],
    ).fetchall()
    theft = np.array([bool(THEFT.search(name)) for name, *_ in rows])
    theft[0] |= not theft.any()
    counts = np.array([row[1:] for row in rows])
    other_here, other_elsewhere = counts[~theft].sum(axis=0) / counts.sum(axis=0)
    return bool(other_here <= min(0.5, other_elsewhere * 2 / 3))
