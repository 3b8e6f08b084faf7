"""Tells streets from motorways, paths and other lines, in the schemas that we know."""

import re
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from streetnet_platform.errors import InputError

# Column -> a pattern for the whole value.
NOT_STREETS = {
    "mtfcc": "S1100|S1630|S1710|S1720|S1820|S1830",  # TIGER
    "fullname": r".*\b(tunl|tunnel)( [nsew]{1,2})?",  # TIGER has no class for tunnels
    "rw_type": "2|4|6|7|9|12|14",  # NYC centreline
    "trafdir": "NV",  # NYC centreline: no vehicles
    "dcfunctionalclass": "11|12",  # DC roadway blocks
    "tunnel": "yes|T|true",  # OpenStreetMap
}
# OpenStreetMap's classes, and the columns that OSMnx, Geofabrik, Overture and BBBike put them in.
OSM_COLUMNS = ("highway", "fclass", "class", "type")
OSM_STREETS = (
    "trunk|primary|secondary|tertiary|unclassified|residential|living_street|service|pedestrian"
    "|road|busway|unknown"
)
OSM_OTHERS = (
    r"motorway|\w+_link|footway|path|steps|cycleway|bridleway|track(_grade\d)?|corridor|elevator"
    "|platform|raceway|bus_guideway|escape|via_ferrata|services|rest_area|proposed|planned"
    "|construction|abandoned|disused|razed|rail|light_rail|subway|tram|narrow_gauge|monorail"
    "|funicular|standard_gauge|river|stream|canal|drain|ditch"
)
NAME_COLUMNS = (
    *("name", "fullname", "full_street_name", "routename", "full_name", "street_name"),
    *("stname", "st_name", "street", "name_1", "nombre", "nom"),
)
CLASS_COLUMNS = (*OSM_COLUMNS[:3], "mtfcc", "dcfunctionalclass", "rw_type", "function", "type")
Exclude = Mapping[str, Sequence[str | int]]


def why_no_street(features: pd.DataFrame, exclude: Exclude | None, origin: object) -> pd.Series:
    """For each feature, the column and value that rule it out, or null for a street."""
    reasons = pd.Series(index=features.index, dtype="str")
    rules = _known_rules(features) if exclude is None else _own_rules(features, exclude, origin)
    for column, unwanted in rules:
        reasons = reasons.fillna((f"{column} " + unwanted).groupby(level=0).first())
    return reasons


def names_and_classes(features: pd.DataFrame) -> pd.DataFrame:
    """`name` and `road_class`, null where the file has no column for them."""
    columns = {str(name).casefold(): name for name in features.columns}

    def first(choices: Sequence[str]) -> pd.Series:
        found = next((columns[name] for name in choices if name in columns), None)
        cells = features[found] if found else pd.Series(index=features.index, dtype="str")
        text = cells.map(str, na_action="ignore").astype("str")
        return text.str.replace(r"^\[['\"](.*?)['\"][],].*", r"\1", regex=True).replace("", None)

    return pd.DataFrame({"name": first(NAME_COLUMNS), "road_class": first(CLASS_COLUMNS)})


def _own_rules(
    features: pd.DataFrame, exclude: Exclude, origin: object
) -> Iterator[tuple[str, pd.Series]]:
    for column, listed in exclude.items():
        if (values := _values(features, column)) is None:
            raise InputError(f"{origin}: no column {column!r}, which roads.exclude names.")
        yield column, values[values.isin([str(value).casefold() for value in listed])]


def _known_rules(features: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    for column, pattern in NOT_STREETS.items():
        if (values := _values(features, column)) is not None:
            yield column, values[values.str.fullmatch(pattern, case=False)]
    for column in OSM_COLUMNS:
        if (values := _values(features, column)) is not None and _are_osm_classes(values):
            # A way with no `highway` is a river, a fence or the like.
            other = values.str.fullmatch(OSM_OTHERS) | ((values == "") & (column == "highway"))
            # OSMnx merges ways. One that is partly a street stays.
            yield column, values[other.groupby(level=0).transform("all")].replace("", "none")


def _are_osm_classes(values: pd.Series) -> bool:
    """Cities use the same headers for other things."""
    return bool(values[values != ""].str.fullmatch(f"{OSM_STREETS}|{OSM_OTHERS}").mean() > 0.5)


def _values(features: pd.DataFrame, column: str) -> pd.Series | None:
    """In lower case, with a row for each member of a list."""
    columns = {str(name).casefold(): name for name in features.columns}
    if column.casefold() in columns:
        text = features[columns[column.casefold()]].map(str, na_action="ignore")
    elif "other_tags" in columns:  # where GDAL puts the rarer tags of an OpenStreetMap file
        tags = features[columns["other_tags"]].astype("str")
        text = tags.str.extract(f'"{re.escape(column)}"=>"([^"]*)"', expand=False)
    else:
        return None
    text = text.astype("str").fillna("").str.strip().str.removesuffix(".0").str.casefold()
    members = text.str.replace(r"^\[\s*['\"]?|['\"]?\s*\]$", "", regex=True)
    return members.str.split(r"['\"],?\s*['\"]|;", regex=True).explode().astype("str")
