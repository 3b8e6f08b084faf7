"""What is known of the photos in a folder, from its listing and from their own tags."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from streetnet_platform.errors import InputError
from streetnet_platform.imagery.listed import (
    NO_SUCH_PHOTO,
    TYPES,
    Listed,
    by_kind,
    note_problem,
    read_listing,
)
from streetnet_platform.imagery.listing import (
    LISTING,
    PHOTO_SUFFIXES,
    VIDEO_SUFFIXES,
    as_text,
    folder_files,
    is_video,
)
from streetnet_platform.imagery.metadata import Metadata, read_metadata
from streetnet_platform.imagery.photos import UnreadablePhotoError

ALL_TYPES = TYPES | {"modified": "str", "aspect": "float64", "deep": "boolean"}
# Headers of what `locate --out` and `rank --out` write, whose positions may be guesses.
OWN_ANSWERS = {"confidence", "top_type"}


@dataclass(frozen=True)
class Catalogue:
    """An entry has any of `file` (a photo), `video` and `tags`. `captured` is still text.

    `problem` says why a row cannot be used.
    """

    rows: pd.DataFrame
    # The listing or folder that messages should name.
    origin: Path
    notes: list[str] = field(default_factory=list)


def read_catalogue(folder: Path, group: str | None = None, quick: bool = False) -> Catalogue:
    """`group` names a column to read as `panorama`. `quick` opens only photos with no position."""
    files = folder_files(folder, PHOTO_SUFFIXES + VIDEO_SUFFIXES)
    tables = [path for path in files if path.suffix.lower() == ".csv"]
    paths = {as_text(path.relative_to(folder)): path for path in files[len(tables) :]}
    if tables and tables[0].name.lower() == LISTING:
        return _listed(tables[0], read_listing(tables[0], list(paths), group), paths, quick)
    if not paths:
        raise InputError(f"{folder}: holds no photos.")
    tagged = _with_own_tags(by_kind(pd.DataFrame({"file": list(paths)})), paths, quick)
    if tagged["problem"].notna().mean() > 0.5 and (other := _other_listing(tables, paths, group)):
        return _listed(*other, paths, quick)
    if group:
        raise InputError(f"{folder}: has no {LISTING}, so no column {group!r} to group by.")
    return Catalogue(tagged, folder)


def _other_listing(
    tables: Sequence[Path], paths: Mapping[str, Path], group: str | None
) -> tuple[Path, Listed] | None:
    """The table that places these photos. Tools list all that they found, downloaded or not."""
    found = {}
    for table in tables:
        with suppress(InputError):
            listed = read_listing(table, list(paths), group)
            rows = listed.rows[listed.rows["problem"] != NO_SUCH_PHOTO]
            estimated = not OWN_ANSWERS.isdisjoint(listed.unused_columns)
            if rows["problem"].isna().any() and not estimated:
                found[table] = Listed(rows, listed.unused_columns)
    if len(found) > 1:
        names = " and ".join(table.name for table in found)
        raise InputError(f"{tables[0].parent}: {names} list its photos. Rename one to {LISTING}.")
    return next(iter(found.items()), None)


def _listed(listing: Path, listed: Listed, paths: Mapping[str, Path], quick: bool) -> Catalogue:
    notes = [] if listing.name.lower() == LISTING else [f"took the positions from {listing.name}"]
    if unlisted := len(paths.keys() - {*listed.rows["file"], *listed.rows["video"]}):
        notes.append(f"{unlisted:,} files are not in {listing.name}")
    if listed.unused_columns:
        notes.append(f"did not use the columns {', '.join(listed.unused_columns)}")
    return Catalogue(_with_own_tags(listed.rows, paths, quick), listing, notes)


def places_of(rows: pd.DataFrame) -> pd.Series:
    return rows["panorama"].fillna(
        rows["latitude"].astype(str) + "," + rows["longitude"].astype(str)
    )


def positions_of(sources: Iterable[Path]) -> pd.DataFrame:
    """`latitude` and `longitude` by path as text, for photos and for the photos in folders."""
    parts = []
    for source in sources:
        folder = source if source.is_dir() else source.parent
        if source.is_dir() or (folder / LISTING).exists():
            parts.append(_placed(read_catalogue(folder, quick=True).rows, folder))
        if source.is_file():
            name = as_text(Path(source.name))
            alone = _with_own_tags(pd.DataFrame({"file": [name]}), {name: source}, quick=True)
            parts.append(_placed(alone, folder))
    positions = pd.concat(parts)
    return positions[~positions.index.duplicated()]


def _placed(photos: pd.DataFrame, folder: Path) -> pd.DataFrame:
    photos = photos[photos["problem"].isna() & (photos["latitude"].abs() <= 90)].dropna(
        subset="file"
    )
    return photos[["latitude", "longitude"]].set_axis(
        [as_text(folder / name) for name in photos["file"]]
    )


def _with_own_tags(photos: pd.DataFrame, paths: Mapping[str, Path], quick: bool) -> pd.DataFrame:
    """Fill in, from each file's own tags, whatever no listing gave."""
    photos = photos.reindex(columns=list(ALL_TYPES)).astype(ALL_TYPES)
    unplaced = photos[["latitude", "longitude"]].isna().any(axis=1)
    names = photos["file"].fillna(photos["video"].where(unplaced))
    wanted = names.isin(list(paths)) & photos["problem"].isna() & (unplaced | (not quick))
    tags = {}
    for row, name in names[wanted].items():
        try:
            tags[row] = asdict(_own_tags(paths[name]))
        except UnreadablePhotoError as error:
            if unplaced[row] or pd.isna(photos.at[row, "captured"]):  # else the shards will say
                photos.loc[row, "problem"] = str(error)
    own = pd.DataFrame.from_dict(tags, orient="index", columns=list(asdict(Metadata())))
    for column in own:
        photos[column] = photos[column].fillna(own[column].astype(ALL_TYPES[column]))
    note_unplaced(photos)
    return photos


def note_unplaced(photos: pd.DataFrame) -> None:
    position = photos[["latitude", "longitude"]].to_numpy()
    placed = np.isfinite(position).all(axis=1) & position.any(axis=1)  # 0,0 is a failed fix
    note_problem(photos, ~placed, "no position")


def _own_tags(path: Path) -> Metadata:
    if not is_video(path):
        return read_metadata(path)
    from streetnet_platform.imagery.videos import read_video_tags

    return read_video_tags(path)
