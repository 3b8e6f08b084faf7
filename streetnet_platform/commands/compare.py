"""`streetnet compare`."""

from typing import Annotated

import typer

from streetnet_platform.commands.options import AsJson, Config, HomeFolder, output, print_json
from streetnet_platform.evaluation.comparison import compare_models
from streetnet_platform.experiments.results import read_results, rows_to_compare
from streetnet_platform.pipeline.workspace import Workspace
from streetnet_platform.reports.leaderboard import comparison_lines
from streetnet_platform.settings.project import DEFAULT_CONFIG


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="A model or a locator.")],
    second: Annotated[str, typer.Argument(metavar="B", help="Another, to subtract from it.")],
    dataset: Annotated[
        str | None,
        typer.Option("--dataset", "--gallery", help="Where.", show_default="the first that has A"),
    ] = None,
    config: Config = DEFAULT_CONFIG,
    home: HomeFolder = None,
    as_json: AsJson = False,
) -> None:
    """Say whether one model beats another, by their paired difference on the same test data."""
    space = Workspace.at(home, config)
    rows = rows_to_compare(read_results(space.home, space.settings), first, dataset)
    found = compare_models(rows, first, second)
    if as_json:
        print_json(found.as_json())
    else:
        output.print("\n".join(comparison_lines(found)))
