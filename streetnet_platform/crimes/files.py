"""Reads every table of a city's files that holds records, and says which it passed over."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streetnet_platform.common.progress import progress_bar
from streetnet_platform.crimes.records import RecordReader
from streetnet_platform.errors import InputError
from streetnet_platform.sources.tables.headers import MissingColumnError
from streetnet_platform.sources.tables.parts import Part, named, parts_of


@dataclass
class ReadFiles:
    # By their number in the table `records`.
    parts: list[Part] = field(default_factory=list)
    unused_columns: dict[str, None] = field(default_factory=dict)
    # A remark -> the files that it is about.
    remarks: dict[str, dict[str, None]] = field(default_factory=dict)

    def remark(self, path: Path, text: str) -> None:
        self.remarks.setdefault(text, {})[path.name] = None

    @property
    def notes(self) -> list[str]:
        return [f"{_each_of(list(names))} {text}" for text, names in self.remarks.items()]

    @property
    def names(self) -> list[str]:
        """Of each part, as short as tells them apart."""
        files = {part.source for part in self.parts}
        alike = len({path.name for path in files}) < len(files)
        several = len(files) < len(self.parts)
        pieces = (
            (part.source.parent.name * alike, part.source.name, part.name * several)
            for part in self.parts
        )
        return ["/".join(filter(None, each)) for each in pieces]

    @property
    def file_numbers(self) -> list[int]:
        """Of each part. A zip's members are files of their own, as they would be if unpacked."""
        files = [(part.source, part.member) for part in self.parts]
        return [files.index(file) for file in files]


def _each_of(names: Sequence[str]) -> str:
    return f"{names[0]}, like {len(names) - 1:,} more," if names[1:] else names[0]


def read_files(reader: RecordReader, paths: Sequence[Path]) -> ReadFiles:
    found = ReadFiles()
    with progress_bar("Reading crime files", len(paths)) as advance:
        for path in paths:
            with parts_of(path, reader.city.crimes.layer, "crimes.layer") as parts:
                _read_parts(reader, path, parts, found)
            advance(1)
    return found


def _read_parts(reader: RecordReader, path: Path, parts: list[Part], found: ReadFiles) -> None:
    rows, lacking = 0, dict[Part, MissingColumnError]()
    for part in parts:
        try:
            read = reader.read(part, len(found.parts))
        except MissingColumnError as error:
            lacking[part] = error
            continue
        rows += read.rows
        found.parts.append(part)
        found.unused_columns |= dict.fromkeys(read.unused_columns)
        for note in read.notes:
            found.remark(path, note)
    if len(lacking) == len(parts):
        raise min(lacking.values(), key=lambda error: str(error).count("crimes.columns."))
    if not rows:
        raise InputError(f"{path}: the file has a header and no rows.")
    if lacking:
        found.remark(
            path,
            f"has parts that lack the named columns, and are not read: {named(list(lacking))}. "
            "crimes.layer names the parts to read.",
        )
