"""Tables as files for a spreadsheet, a GIS or LaTeX."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import pandas as pd
from pyogrio.errors import DataSourceError

from streetnet_platform.common.files import atomic_write
from streetnet_platform.common.progress import printable
from streetnet_platform.errors import InputError
from streetnet_platform.reports.tables import DisplayTable
from streetnet_platform.sources.tables.gis import as_points

LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "≤": r"$\le$",
    "±": r"$\pm$",
    "–": "--",
}


def write_csv(table: pd.DataFrame, path: Path) -> None:
    def as_text(cell: object) -> object:
        """Or a spreadsheet would run it as a formula."""
        return re.sub(r"^([=+\-@\t\r])", r"'\1", cell) if isinstance(cell, str) else cell

    with atomic_write(path) as temporary:
        # Without the byte-order mark, Excel reads accents wrongly.
        table.map(as_text).to_csv(temporary, index=False, encoding="utf-8-sig")


def write_points(table: pd.DataFrame, path: Path, layer: str) -> int:
    """Returns how many rows have a position. A map holds only those."""
    placed = table.dropna(subset=["latitude", "longitude"])
    if path.suffix.lower() == ".csv":
        write_csv(table, path)
    elif placed.empty:
        raise InputError(f"{path}: no photo has a position, in its EXIF or in a photos.csv.")
    else:
        write_layer(as_points(placed).drop(columns=["latitude", "longitude"]), path, layer)
    return len(placed)


def write_layer(features: gpd.GeoDataFrame, path: Path, layer: str) -> None:
    """A GeoPackage keeps its other layers."""
    with atomic_write(path) as temporary:
        if path.suffix.lower() == ".gpkg" and path.exists():
            shutil.copy(path, temporary)
        try:
            features.to_file(temporary, layer=layer, index=False)
        except DataSourceError as error:
            raise InputError(f"{path}: cannot be written: {error}") from None


def latex(table: DisplayTable) -> str:
    """A table for `\\input`. It needs the packages booktabs and graphicx."""

    def escaped(text: str) -> str:
        return " ".join(printable(text).translate(str.maketrans(LATEX)).split())

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    return "\n".join(
        [
            r"\begin{table}\centering",
            rf"\caption{{{escaped(table.title)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(table.headers) - 1)}}}",
            *(r"\toprule", line(table.headers), r"\midrule", *map(line, table.lines)),
            *(r"\bottomrule", r"\end{tabular}}"),
            rf"\par\smallskip{{\footnotesize\raggedright {escaped(' '.join(table.notes))}\par}}",
            "\\end{table}\n",
        ]
    )
