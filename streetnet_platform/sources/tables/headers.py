"""Finds the wanted columns among a table's headers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from streetnet_platform.errors import InputError

# Role -> the headers that may hold it, the likeliest first.
Wanted = Mapping[str, Sequence[str]]

SHAPEFILE_NAME_LENGTH = 10
# A GIS file's points appear under these headers.
GEOMETRY_HEADERS = ("geometry latitude", "geometry longitude")


class MissingColumnError(InputError):
    """Other parts of the same file may still have the column."""


@dataclass
class Loaded:
    """What `load_table` found. The rows are in the table `raw`."""

    headers: list[str]
    # Role -> the position of its column among the headers.
    positions: dict[str, int]
    # Lines that could not be split into the header's columns.
    malformed: list[str] = field(default_factory=list)

    def has(self, *roles: str) -> bool:
        return all(role in self.positions for role in roles)

    def header(self, role: str) -> str:
        return self.headers[self.positions[role]]

    @property
    def unused(self) -> list[str]:
        used = {*map(self.header, self.positions), "", *GEOMETRY_HEADERS}
        return [header for header in self.headers if header not in used]

    @property
    def likelihood(self) -> tuple[int, int]:
        """The header is the row that names most wanted columns; failing that, the widest."""
        found = len(self.positions)
        return found, 0 if found else sum(map(bool, self.headers))

    def missing(self, origin: object, wanted: str) -> MissingColumnError:
        shown = ", ".join(header[:40] for header in self.headers[:40])
        return MissingColumnError(f"{origin}: no column {wanted}. Its columns are: {shown}.")


def plain_header(header: str) -> str:
    return re.sub(r"[\W_]+", "", header).casefold()


def match_headers(headers: Iterable[object], wanted: Wanted) -> Loaded:
    names = [str(header).strip() for header in headers]
    plain = [plain_header(name) for name in names]
    positions = {}
    for role, choices in wanted.items():
        exact = [names.index(name) for name in choices if name in names]
        loose = [plain.index(plain_header(name)) for name in choices if plain_header(name) in plain]
        cut = [name[:SHAPEFILE_NAME_LENGTH] for name in choices]
        if found := exact or loose or [names.index(name) for name in cut if name in names]:
            positions[role] = found[0]
    return Loaded(names, positions)
