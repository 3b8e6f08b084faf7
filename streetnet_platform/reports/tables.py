"""A table of text, and how figures are written in it."""

from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streetnet_platform.evaluation.scores import Difference, Score

AGAINST_BEST_NOTE = (
    "Against the best: {}, on the same test data. Where its interval includes zero, the two are "
    "not shown to differ."
)


class DisplayTable(NamedTuple):
    title: str
    headers: list[str]
    lines: list[list[str]]
    notes: list[str]
    # How many of the first columns are text.
    labels: int = 1
    # The numbers of the lines to mark as the best.
    best: Sequence[int] = ()


def figure(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:z.{digits}f}"


def with_ends(value: float | None, low: float | None, high: float | None, digits: int = 2) -> str:
    interval = "" if low == high else f" [{figure(low, digits)}, {figure(high, digits)}]"
    return figure(value, digits) + interval


def units(row: Score) -> tuple[int, int]:
    """A factor and a number of decimals: skill is shown as it is, and a locator's share in %."""
    return {"geolocation": (100, 1), "forecast": (1, 3)}.get(row.task, (1, 2))


def difference_text(found: Difference, row: Score) -> str:
    scale, digits = units(row)
    value, low, high = (x and scale * x for x in (found.difference, found.low, found.high))
    return with_ends(value, low, high, digits)


def against_best(row: Score) -> str:
    if not (found := row.against_best):
        return "–"
    return "best" if found.against == row.model else difference_text(found, row)


def best_lines(rows: Sequence[Score]) -> list[int]:
    """The random split is not to be trusted, so its winner gets no mark."""
    return [
        n for n, row in enumerate(rows) if against_best(row) == "best" and row.split != "random"
    ]


def distance(km: float) -> str:
    if km < 0.9995:
        return f"{km * 1000:.0f} m"
    return f"{km:.2g} km" if km < 10 else f"{km:,.0f} km"


def print_table(shown: DisplayTable, console: Console) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in shown.headers:
        table.add_column(Text(header), no_wrap=True)
    for line in shown.lines:
        table.add_row(*map(Text, line), style="dim" if line[1] == "random" else None)
    # Wider than a narrow window, if it must be: a cut figure would mislead.
    table.width = console.measure(table, options=console.options.update(width=1000)).maximum
    console.print(shown.title, style="bold")
    if shown.lines:
        console.print(table, crop=False, width=table.width)
    console.print("\n".join(shown.notes) + "\n")
