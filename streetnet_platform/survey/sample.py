"""A sample of a table's rows, and what its headers and cells look like."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Floats
from streetnet_platform.sources.tables.numbers import decimal_sql, grouped_sql, position_sql
from streetnet_platform.sources.tables.parts import Part
from streetnet_platform.sources.tables.reader import load_all_columns, scratch_database

SAMPLE_ROWS = 2000
# Enough to tell the header from a title above it.
COMMON_HEADERS = (
    *("id", "date", "time", "year", "month", "type", "offense", "offence", "category"),
    *("latitude", "longitude", "lat", "lon", "long", "lng", "x", "y", "location"),
)


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    number: int
    # The cells that are not blank.
    cells: pd.Series
    filled: float

    @cached_property
    def words(self) -> str:
        """The header in lower case, with a space between its words however they were joined."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)", " ", self.header)
        return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))

    def is_called(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.words))

    def share(self, pattern: str) -> float:
        """Of the cells in which the pattern is found."""
        return float(np.mean([bool(re.search(pattern, cell)) for cell in self.cells]))

    @cached_property
    def examples(self) -> list[str]:
        return list(self.cells.unique()[:100])

    def numbers(self) -> Floats:
        """Its commas are decimal marks, unless that leaves most of them unread."""
        plain, grouped = self._numbers(decimal_sql("cell"), grouped_sql("cell"))
        return plain if np.isfinite(plain).sum() >= np.isfinite(grouped).sum() else grouped

    def points(self) -> list[Floats]:
        """North and east, NaN for a cell that holds no position."""
        return self._numbers(*(decimal_sql(f"({axis})") for axis in position_sql("cell")))

    def _numbers(self, *expressions: str) -> list[Floats]:
        with scratch_database("UTC") as database:
            database.register("cells", self.cells.to_frame("cell"))
            table = database.sql(f"SELECT {', '.join(expressions)} FROM cells").to_arrow_table()
        return [column.to_numpy() for column in table.columns]


@dataclass(frozen=True)
class Sample:
    part: Part
    # Those that have a header and some cells.
    columns: list[Column]

    @classmethod
    def of(cls, part: Part) -> Sample:
        with scratch_database("UTC") as database:
            loaded = load_all_columns(database, part, {h: [h] for h in COMMON_HEADERS}, SAMPLE_ROWS)
            rows = database.sql("FROM raw").df().dropna(how="all")
        columns = (
            Column(header, number, cells.dropna(), cells.notna().mean())
            for number, (header, (_, cells)) in enumerate(
                zip(loaded.headers, rows.items(), strict=True)
            )
            if header not in loaded.headers[:number]
        )
        return cls(part, [column for column in columns if column.header and len(column.cells)])

    def called(self, pattern: str) -> list[Column]:
        """Those with such a header that are mostly filled."""
        return [c for c in self.columns if c.is_called(pattern) and c.filled >= 0.5]

    @property
    def headers(self) -> list[str]:
        return [column.header for column in self.columns]
