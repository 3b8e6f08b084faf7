"""Which headers may hold each part of a record."""

from streetnet_platform.settings.cities import CitySettings, ColumnSettings
from streetnet_platform.settings.presets import preset_named
from streetnet_platform.sources.tables.headers import GEOMETRY_HEADERS

ROLES = ("report_time", "code", "subcode", *ColumnSettings.model_fields)
GEOMETRY = {"point_latitude": [GEOMETRY_HEADERS[0]], "point_longitude": [GEOMETRY_HEADERS[1]]}
# A role is not read from a file that has the ones that are preferred to it.
SPARE = {
    **dict.fromkeys(("time", "time_of_day"), ("report_time",)),
    **dict.fromkeys(("x", "y"), ("latitude", "longitude")),
}
# A column that the user names also displaces those that a preset would prefer to it.
DISPLACES = {
    "time": ["report_time"],
    "year": ["report_time", "time", "time_of_day"],
    "hour": ["time_of_day"],
    "type": ["code"],
    "x": ["latitude", "longitude"],
    "position": ["latitude", "longitude", "x", "y"],
}


def wanted_columns(city: CitySettings) -> dict[str, list[str]]:
    """Role -> its possible headers, the likeliest first."""
    wanted = {role: list(preset_named(city.preset).columns.get(role, ())) for role in ROLES}
    named = city.crimes.columns.model_dump(exclude_none=True)
    wanted |= {other: [] for role in named for other in DISPLACES.get(role, ())}
    wanted |= {"type": [], "code": []} if city.crimes.type else {}
    return wanted | {role: [header] for role, header in named.items()} | GEOMETRY
