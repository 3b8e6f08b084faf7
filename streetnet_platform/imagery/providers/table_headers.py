"""Recognises what a column in a table of views holds, from the words in its header."""

import re
from collections.abc import Collection

IDENTIFIER = "identifiers"
COORDINATE = "coordinates or geometry"
CRIME = "made from crime records"
METADATA = "dates or camera settings"

# Each pattern is searched for in the header's words, in lower case and joined by single spaces.
EXCLUDED_HEADERS = {
    CRIME: r"""
        crim[ei] | offen[cs]e | incident | arrest | theft | larcen | robber | burglar | assault
        | homicide | murder | shooting | violen | vandalism | felon | misdemeano | narcotic | victim
        | delito | delikt | hot\ ?spot | join\ count | num\ ?points
        | \b(arson|rape|weapon|drug|calls|risk|kde)s?\b
    """,
    IDENTIFIER: r"""
        \b(id|[fgou]id|[ug]uid|(object|geo|point|pano|image|row)id|idx|fips|zip|zipcode|postcode)\b
        | \b(tract|precinct|beat|ward|district|unnamed)\b | ^index(\ (left|right))?$
    """,
    COORDINATE: r"""
        \b(lat|latitude|lon|lng|longitude|easting|northing|utm|[xy]?coord\w*|centroid)\b
        | ^(\D+\ )?[xyz]$ | ^[xyz]\ \D+$ | ^long$ | \b(altitude|elevation)\b
        | ^(shape|st|geom\w*)\ (st\ )?(len\w*|area)\b | ^(length|area|perimeter)(\ (m|km|ft)\b.*)?$
        | \bnear\ (dist|angle)\b
    """,
    METADATA: r"""
        \b(year|month|week|hour|date|time|timestamp|heading|yaw|pitch|fov|compass)\b
    """,
}
# Segmentation and detection classes. Integers under these headers count objects or pixels.
VISIBLE_OBJECT = r"""
    (animal|awning|banner|barrier|bench|bicycle|bicyclist|bike|billboard|bin|boat|bollard|bridge
    |building|bus|bush|can|car|cone|crosswalk|curb|cyclist|dog|door|earth|facade|fence|flower
    |graffiti|grass|green|greenery|ground|house|hydrant|lamp|lane|light|litter|mailbox|marking|meter
    |motorbike|motorcycle|mountain|path|pavement|pedestrian|people|person|plant|pole|rail|rider|road
    |shop|sidewalk|sign|signboard|sky|skyscraper|storefront|streetlight|terrain|train|trash|tree
    |truck|tunnel|van|vegetation|vehicle|wall|water|window)(e?s)?
"""
# Words that may accompany an object's name, or a crime type's, without changing what is counted.
QUALIFIER = r"""
    n|no|nb|num|number|of|count|counts|cnt|total|sum|has|is|pct|percent|share|ratio|rate|px|pixels?
    |seg|det|detected|visible|view|index|street|traffic|fire|stop|parked|parking
"""


def classify_header(header: str, crime_types: Collection[str]) -> str | None:
    """Return why `header` names no feature, or None. `crime_types` are the city's type names."""
    text = " ".join(_split_words(header))
    subject = _get_subject_words(header)
    if subject and any(subject == _get_subject_words(name) for name in crime_types):
        return CRIME
    reasons = (
        reason for reason, pattern in EXCLUDED_HEADERS.items() if re.search(pattern, text, re.X)
    )
    return next(reasons, None)


def is_visible_object(header: str) -> bool:
    """Return whether `header` names only objects that a photo shows, as `n_cars` does."""
    words = _get_subject_words(header)
    return bool(words) and all(re.fullmatch(VISIBLE_OBJECT, word, re.X) for word in words)


def _get_subject_words(header: str) -> list[str]:
    return [word for word in _split_words(header) if not re.fullmatch(QUALIFIER, word, re.X)]


def _split_words(header: str) -> list[str]:
    """Split `header` at punctuation, at changes from lower to upper case, and around digits."""
    spaced_header = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return re.findall(r"[^\W\d_]+|\d+", spaced_header.casefold())
