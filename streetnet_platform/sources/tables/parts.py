"""The tables that a file holds: the members of a zip, the layers of a GIS file, or its sheets."""

import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Literal

from streetnet_platform.common.files import existing
from streetnet_platform.errors import InputError
from streetnet_platform.sources.tables.archives import check_zip, unzip

Kind = Literal["text", "parquet", "workbook", "json", "gis"]

SUFFIXES: dict[Kind, str] = {
    "text": ".csv .tsv .txt .gz",
    "parquet": ".parquet .pq",
    "workbook": ".xlsx .xlsm .xlsb .xls .ods",
    "json": ".json .jsonl .ndjson",
    "gis": ".geojson .shp .gpkg .gdb .fgb .kml .kmz .gml .gpx .tab .mif .osm .pbf",
}
KINDS = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes.split()}
BINARY_XLS = b"\xd0\xcf\x11\xe0"
MAX_NAMED = 6


@dataclass(frozen=True)
class Part:
    source: Path  # the user's file
    path: Path  # that, or its unpacked member
    kind: Kind
    member: str = ""
    layer: str | None = None  # only where the file has several
    geometry: str = "Unknown"  # as GDAL names its type

    @property
    def name(self) -> str:
        """Within the user's file. Empty for a file of one table."""
        return "/".join(filter(None, (self.member, self.layer)))

    def __str__(self) -> str:
        return f"{self.source} ({self.name})" if self.name else str(self.source)

    def matches(self, pattern: str) -> bool:
        """By its whole name or its last one, with or without the suffix, in any case."""
        member = PurePosixPath(self.member)
        names = (self.name, self.layer or "", self.member, member.name, member.stem)
        wanted = pattern.casefold()
        return any(n and (n == wanted or fnmatchcase(n, wanted)) for n in map(str.casefold, names))

    def may_hold(self, geometry: str) -> bool:
        mixed = self.geometry.startswith(("Unknown", "GeometryCollection"))
        return mixed or geometry in self.geometry


def named(parts: Sequence[Part]) -> str:
    more = f" and {len(parts) - MAX_NAMED:,} more" if len(parts) > MAX_NAMED else ""
    return ", ".join(part.name for part in parts[:MAX_NAMED]) + more


@contextmanager
def parts_of(
    path: Path, patterns: Sequence[str] = (), setting: str = "", otherwise: Kind = "text"
) -> Iterator[list[Part]]:
    """Those that match the `patterns` of `setting`, if it has any and the file has parts.

    `otherwise` is the kind of a file whose suffix says nothing.
    """
    if not existing(path).stat().st_size:
        raise InputError(f"{path}: the file is empty.")
    with tempfile.TemporaryDirectory() as folder:
        if path.suffix.lower() == ".zip":
            parts = list(_members(path, Path(folder), patterns))
        else:
            parts = _layers(Part(path, path, KINDS.get(path.suffix.lower(), otherwise)))
        if not parts:
            raise InputError(f"{path}: holds no table and no GIS layer.")
        chosen = [part for part in parts if any(map(part.matches, patterns))]
        if patterns and parts[0].name and not chosen:
            raise InputError(f"{path}: {setting} matches none of its parts: {named(parts)}.")
        yield chosen or parts


def _members(archive: Path, folder: Path, patterns: Sequence[str]) -> Iterator[Part]:
    def needed(names: list[str]) -> list[str]:
        """A country's archive has gigabytes of CSV files, of which the patterns name a few."""
        parts = (Part(archive, archive, "text", name) for name in names)
        asked = {part.member for part in parts if any(map(part.matches, patterns))}
        return [n for n in names if n in asked or not (asked and n.lower().endswith(".csv"))]

    unzip(archive, folder, needed)
    for path in sorted(folder.rglob("*")):
        member = path.relative_to(folder)
        hidden = any(name.startswith((".", "__MACOSX", "~$")) for name in member.parts)
        kind = KINDS.get(path.suffix.lower())
        if path.suffix.lower() == ".zip" and not hidden:
            raise InputError(f"{archive}: holds another zip, {member}. Unpack it first.")
        is_file = path.is_file() and path.stat().st_size
        if kind and not hidden and (is_file or path.suffix.lower() == ".gdb"):
            yield from _layers(Part(archive, path, kind, member.as_posix()))


def _layers(whole: Part) -> list[Part]:
    kind, layers = _true_kind(whole), [("", whole.geometry)]
    if kind == "workbook":
        layers = [(name, "None") for name in _sheet_names(whole)]
    elif kind == "gis":
        from streetnet_platform.sources.tables.gdal import list_layers

        layers = list_layers(whole.path, whole)
    return [
        Part(whole.source, whole.path, kind, whole.member, name if layers[1:] else None, geometry)
        for name, geometry in layers
    ]


def _true_kind(part: Part) -> Kind:
    """Portals save text as .xls, and both plain rows and GeoJSON as .json."""
    if (suffix := part.path.suffix.lower()) not in (".xls", ".json"):
        return part.kind
    with part.path.open("rb") as stream:
        start = stream.read(1 << 16)
    if suffix == ".json":
        is_array = start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
        return "gis" if not is_array and b'"features"' in start else "json"
    return "workbook" if start.startswith((BINARY_XLS, b"PK")) else "text"


def _sheet_names(part: Part) -> list[str]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        check_zip(part.path)
        with CalamineWorkbook.from_path(part.path) as workbook:
            return workbook.sheet_names
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{part}: cannot be read as a workbook: {error}") from None
