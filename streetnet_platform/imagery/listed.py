"""Reads a table that lists a folder's photos, whether ours or another tool's."""

import os.path
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pandas as pd

from streetnet_platform.imagery.listing import MODALITY_HEADERS, is_video
from streetnet_platform.sources.tables.numbers import code_sql, decimal_sql
from streetnet_platform.sources.tables.parts import Part
from streetnet_platform.sources.tables.reader import load_table, scratch_database

# After our own header come those of Mapillary, ZenSVI, exiftool and the like.
COLUMNS: dict[str, tuple[str, ...]] = {
    "file": ("file", "filename", "path", "filepath", "image_path", "sourcefile", "image", "photo"),
    "latitude": ("latitude", "lat", "gpslatitude"),
    "longitude": ("longitude", "lon", "lng", "long", "gpslongitude"),
    "captured": ("captured", "captured_at", "capture_date", "datetimeoriginal", "date_taken"),
    "heading_deg": ("heading", "heading_deg", "computed_compass_angle", "compass_angle"),
    "panorama": ("panorama", "panoid"),
    "credit": ("credit",),
    **MODALITY_HEADERS,
}
COLUMNS["file"] += ("image_id", "id", "uuid", "panoid")
COLUMNS["captured"] += ("datetime", "date", "timestamp")
COLUMNS["heading_deg"] += ("azimuth", "bearing")
ASIDES: dict[str, tuple[str, ...]] = {
    "year": ("year",),
    "month": ("month",),
    "is_pano": ("is_pano",),
}
ASIDES |= {"copyright": ("copyright",), "licence": ("licence", "license")}
NO_SUCH_PHOTO, NO_SUCH_VIDEO = "no such photo in the folder", "no such video in the folder"
NUMBERS = ("latitude", "longitude", "heading_deg")
TYPES = dict.fromkeys([*COLUMNS, "is_pano", "problem"], "str") | dict.fromkeys(NUMBERS, "float64")


@dataclass(frozen=True)
class Listed:
    rows: pd.DataFrame
    unused_columns: list[str]


def read_listing(listing: Path, names: list[str], group: str | None) -> Listed:
    """A row of `TYPES` per line. `names` are the folder's files, and `group` a header."""
    wanted = COLUMNS | ASIDES | ({"panorama": (group,)} if group else {})
    with scratch_database("UTC") as database:
        loaded = load_table(database, Part(listing, listing, "text"), wanted)
        only_others = all(map(is_video, names)) and next(filter(loaded.has, MODALITY_HEADERS), None)
        # Beside photos, a listing without `file` has it under a name that we do not know.
        content = only_others or "file"
        for role in (content, "latitude", "longitude", *(["panorama"] if group else [])):
            if not loaded.has(role):
                raise loaded.missing(listing, repr(wanted[role][0]))
        by_id = loaded.has("file") and loaded.header("file").lower().endswith("id")
        year, month = code_sql('"year"'), code_sql('"month"')
        cleaned = {name: decimal_sql(name) for name in NUMBERS} | {
            "file": "NULL" if only_others and by_id else "file",
            "panorama": code_sql("panorama"),
            "credit": "nullif(concat_ws(', ', credit, copyright, licence), '')",
            "captured": f"coalesce(captured, {year} || '-' || {month} || '-15', {year})",
        }
        replaced = ", ".join(f"{value} AS {name}" for name, value in cleaned.items())
        photos = by_kind(database.sql(f"SELECT * REPLACE ({replaced}) FROM raw").df())
    # Splits go by the order of these ids, so one that lost its zeros gets them back.
    numeric = photos["panorama"].str.isdecimal()
    width = photos["panorama"][~numeric].dropna().str.len().to_numpy().max(initial=0)
    photos["panorama"] = photos["panorama"].mask(numeric, photos["panorama"].str.zfill(int(width)))
    match = _matcher(listing.parent, names)
    matched = {kind: photos[kind].map(match, na_action="ignore") for kind in ("file", "video")}
    note_problem(photos, matched["file"].isna() & ~lacks_photo(photos), NO_SUCH_PHOTO)
    note_problem(photos, matched["file"].duplicated() & matched["file"].notna(), "listed twice")
    for kind, found in matched.items():
        photos[kind] = found.astype("str").fillna(photos[kind])
    lost = photos["video"].notna() & matched["video"].isna()
    note_problem(photos, lost & photos["file"].isna(), NO_SUCH_VIDEO)
    malformed = pd.DataFrame({"file": loaded.malformed, "problem": "wrong number of cells"})
    return Listed(pd.concat([photos, malformed.astype("str")], ignore_index=True), loaded.unused)


def _matcher(folder: Path, names: Sequence[str]) -> Callable[[str], str | None]:
    """Only files found inside the folder can be named, in any case, as on Windows.

    A bare name or id will do where just one file has it, and so will a path on another machine.
    """
    short = [(_plain(part), name) for name in names for part in _short_names(name)]
    counts = Counter(part for part, _ in short)
    unique = {part: name for part, name in short if counts[part] == 1}
    known = {_plain(name): name for name in names} | {name: name for name in names}

    def match(entry: str) -> str | None:
        entry = entry.replace("\\", "/")
        within = os.path.relpath(folder / entry, folder)
        elsewhere = entry.startswith("/") or entry[1:3] == ":/"
        bare = PurePosixPath(entry).name if elsewhere else entry.removesuffix(".0")
        return known.get(within) or known.get(_plain(within)) or unique.get(_plain(bare))

    return match


def _short_names(name: str) -> tuple[str, str]:
    return PurePosixPath(name).name, PurePosixPath(name).stem


def _plain(name: str) -> str:
    """macOS spells the accents in a file's name apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def by_kind(rows: pd.DataFrame) -> pd.DataFrame:
    """Move the videos that are named under `file` to `video`."""
    rows = rows.reindex(columns=list(TYPES)).astype(TYPES)
    moved = rows["file"].fillna("").map(is_video).astype(bool)
    return rows.assign(file=rows["file"].mask(moved), video=rows["video"].mask(moved, rows["file"]))


def lacks_photo(rows: pd.DataFrame) -> pd.Series:
    """Whether a row is of video or tags alone."""
    return rows["file"].isna() & (rows["video"].notna() | rows["tags"].notna())


def note_problem(photos: pd.DataFrame, affected: object, problem: str) -> None:
    """Mark the affected rows, unless they have a problem already."""
    photos.loc[photos["problem"].isna() & affected, "problem"] = problem
