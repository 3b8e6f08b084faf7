"""Gives each of the police's offences its type."""

import re

import pyarrow as pa

from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.presets import preset_named
from streetnet_platform.sources.tables.numbers import code_sql
from streetnet_platform.sources.tables.reader import Connection

SAME_OFFENCE = """offences.name IS NOT DISTINCT FROM raw.type
    AND offences.code IS NOT DISTINCT FROM raw.code
    AND offences.subcode IS NOT DISTINCT FROM raw.subcode"""


def classify_offences(database: Connection, city: CitySettings) -> None:
    """Create `offences`. The type is null for an offence out of scope."""
    preset = preset_named(city.preset)
    own = {_plain(name): kind for name, kind in city.crimes.offences.items()}
    names = {_plain(name): kind for name, kind in preset.offences.items()}
    codes = preset.codes
    offences = database.sql(
        f"""SELECT type AS name, code, subcode, {code_sql("code")}, {code_sql("subcode")}
        FROM (SELECT DISTINCT type, code, subcode FROM raw)"""
    ).to_arrow_table()

    def classify(name: str | None, code: str | None, subcode: str | None) -> str | None:
        if city.crimes.type or not (own or names):
            return name and " ".join(name.split())
        plain = _plain(name or "")
        known = codes.get(f"{code}/{subcode}", codes.get(code)) if code else names.get(plain)
        return own.get(plain, known)

    rows = zip(*(offences[column].to_pylist() for column in (0, 3, 4)), strict=True)
    types = pa.array([classify(*row) for row in rows], pa.string())
    keys = offences.select(["name", "code", "subcode"])
    database.register("offences", keys.append_column("crime_type", types))


def _plain(offence: str) -> str:
    text = " ".join(offence.split()).casefold()
    return re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", text)  # some cities' offences are numbers
