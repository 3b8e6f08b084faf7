"""Which files in a folder are photos, and which are videos."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from streetnet_platform.common.text import encoding_of
from streetnet_platform.errors import InputError

LISTING = "photos.csv"
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".heic", ".heif", ".tif", ".tiff", ".bmp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v")
# The headers that may name each of these in the listing.
MODALITY_HEADERS: dict[str, tuple[str, ...]] = {"video": ("video",), "tags": ("tags", "keywords")}
HEADER_BYTES = 1 << 16
DRIVES_OWN_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN")


def is_video(name: str | Path) -> bool:
    return str(name).lower().endswith(VIDEO_SUFFIXES)


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """At any depth and through links, less hidden files such as the `._` twins of macOS."""
    root, entered, found = folder.resolve(), set[Path](), []

    def leads_somewhere_new(path: Path) -> bool:
        target = path.resolve()
        looped = path.is_symlink() and (target.is_relative_to(root) or root.is_relative_to(target))
        is_new = not looped and target not in entered
        entered.update([target] * is_new)
        return is_new

    for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        shown = (name for name in sorted(folders) if not name.startswith("."))
        folders[:] = [name for name in shown if leads_somewhere_new(Path(parent, name))]
        for name in (name for name in names if not name.startswith(".")):
            if name.lower().endswith(suffixes):
                found += [path] if (path := Path(parent, name)).is_file() else []
            elif "." not in name and not (path := Path(parent, name)).exists():
                raise InputError(f"{path}: this link leads nowhere. Is its drive connected?")
    return sorted(found, key=str)


def _refuse_unreadable(error: OSError) -> None:
    if Path(error.filename).name not in DRIVES_OWN_FOLDERS:
        raise InputError(f"{error.filename}: {error.strerror}.")


def as_text(path: Path) -> str:
    """A name that is not UTF-8, as an old zip leaves it, is read as a text file would be."""
    if not re.search("[\ud800-\udfff]", text := path.as_posix()):
        return text
    parts = map(os.fsencode, text.split("/"))
    return "/".join(part.decode(encoding_of(part), "replace") for part in parts)


def by_name(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """The files, by their path within the folder as a listing would spell it."""
    return {as_text(path.relative_to(folder)): path for path in list_files(folder, suffixes)}


def folder_files(folder: Path, suffixes: tuple[str, ...] = PHOTO_SUFFIXES) -> list[Path]:
    """The tables that may list the files, then the files."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    return possible_listings(folder) + list_files(folder, suffixes)


def possible_listings(folder: Path) -> list[Path]:
    """`photos.csv`, else any table beside the photos, since other tools name theirs otherwise."""
    tables = [p for p in sorted(folder.iterdir()) if p.suffix.lower() == ".csv" and p.is_file()]
    own = [path for path in tables if path.name.lower() == LISTING]
    return own or [path for path in tables if not path.name.startswith(".")]


def other_modalities(folder: Path | None) -> list[str]:
    """Which of video and tags a folder may have, by its files' names and its listing's header."""
    if folder is None:
        return []
    try:
        files = folder_files(folder, VIDEO_SUFFIXES)
    except InputError:  # the asset that reads the folder will say why
        return list(MODALITY_HEADERS)
    cells = {"video"} if any(map(is_video, files)) else set()
    for listing in (path for path in files if path.name.lower() == LISTING):
        with listing.open("rb") as stream:
            start = stream.read(HEADER_BYTES)
        text = start.decode(encoding_of(start), "replace").casefold()
        cells |= {re.sub(r"[\W_]+", "", cell) for cell in re.split("[,;|\t\r\n]", text)}
    return [modality for modality, names in MODALITY_HEADERS.items() if cells.intersection(names)]


def photos_in(sources: Iterable[Path], suffixes: tuple[str, ...] = PHOTO_SUFFIXES) -> list[Path]:
    """The files given, and those of these kinds in the folders given."""
    photos: list[Path] = []
    for source in sources:
        if not source.exists():
            raise InputError(f"{source}: no such file or folder.")
        if not (found := list_files(source, suffixes) if source.is_dir() else [source]):
            kind = "photos" if PHOTO_SUFFIXES[0] in suffixes else "videos"
            raise InputError(f"{source}: holds no {kind}.")
        photos += found
    return photos
