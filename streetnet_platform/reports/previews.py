"""Small tables, maps and contact sheets for the Dagster UI, as Markdown."""

import base64
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from streetnet_platform.imagery.photos import encode_jpeg, open_photo
from streetnet_platform.imagery.shards import read_jpegs
from streetnet_platform.reports.figures import figure_bytes, figure_png, point_map, road_map
from streetnet_platform.reports.tables import DisplayTable

THUMBNAIL_PX = 96
# Given a figure and a name for its file, the address by which the report shows it.
Embed = Callable[[str, Figure], str]


def markdown_table(
    table: pd.DataFrame, max_rows: int = 8, first: Sequence[str] = (), last: Sequence[str] = ()
) -> str:
    """A preview is narrow, so the columns that matter come `first`."""
    others = table.columns.drop([*first, *last, "geometry"], errors="ignore")
    table = table[[*first, *others, *last]] if len(others) < table.shape[1] else table

    def row(cells: Iterable[object]) -> str:
        return "| " + " | ".join(map(markdown_text, cells)) + " |"

    rows = table.head(max_rows).itertuples(index=False)
    return "\n".join([row(table.columns), "|---" * table.shape[1] + "|", *map(row, rows)])


def markdown_display(shown: DisplayTable) -> str:
    title, headers, lines, notes, *_ = shown
    table = markdown_table(pd.DataFrame(lines, columns=headers), len(lines))
    return "\n\n".join([f"### {title}", table, *map(markdown_text, notes)])


def markdown_text(value: object) -> str:
    text = "" if pd.isna(value) else f"{value:.7g}" if isinstance(value, float) else str(value)
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def figure_uri(figure: Figure) -> str:
    return data_uri(figure_bytes(figure, "svg"), "svg+xml")


def markdown_figure(figure: Figure) -> str:
    """A PNG, whose font is Latin. Text from users' files belongs beside it."""
    return f"![figure]({data_uri(figure_png(figure), 'png')})"


def mapped(
    rows: pd.DataFrame,
    title: str,
    first: Sequence[str] = (),
    colour: pd.Series | None = None,
    unit: str = "",
) -> dict[str, str]:
    """The first rows of a table of points or of road segments, and a map of them all."""
    shown = point_map(rows, title, colour, unit) if "latitude" in rows else road_map(rows, title)
    return {"preview": markdown_table(rows, first=first), "map": markdown_figure(shown)}


def contact_sheet(shards: Path, index: pd.DataFrame, columns: int = 6, rows: int = 3) -> str:
    chosen = index.sample(min(len(index), columns * rows), random_state=0)
    side = THUMBNAIL_PX + 2
    sheet = Image.new("RGB", (columns * side, rows * side), "white")
    for number, jpeg in enumerate(read_jpegs(shards, chosen)):
        thumbnail = ImageOps.fit(open_photo(jpeg, THUMBNAIL_PX), (THUMBNAIL_PX, THUMBNAIL_PX))
        sheet.paste(thumbnail, (number % columns * side, number // columns * side))
    credits = markdown_text("; ".join(chosen["credit"].unique()))
    return f"![contact sheet]({data_uri(encode_jpeg(sheet), 'jpeg')})\n\n{credits}"
