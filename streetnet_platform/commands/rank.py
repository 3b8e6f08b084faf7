"""`streetnet rank`."""

from pathlib import Path
from typing import Annotated

import typer

from streetnet_platform.commands.options import (
    AsJson,
    Config,
    HomeFolder,
    OutFile,
    output,
    print_json,
)
from streetnet_platform.common.progress import console
from streetnet_platform.reports.rankings import print_rankings
from streetnet_platform.settings.project import DEFAULT_CONFIG


def rank(
    photos: Annotated[list[Path], typer.Argument(metavar="PHOTO_OR_FOLDER...")],
    dataset: Annotated[
        str | None, typer.Option(help="Whose champion.", show_default="the first in the settings")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="PATH_OR_URI", help="An exported model, or a version in MLflow."),
    ] = None,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Let an exported model run its own Python code.")
    ] = False,
    out: OutFile = None,
    locate: Annotated[
        bool, typer.Option("--locate", help="Also find the place, and show what is recorded there.")
    ] = False,
    gallery: Annotated[
        str | None, typer.Option(help="Where to look.", show_default="the city's own")
    ] = None,
    config: Config = DEFAULT_CONFIG,
    home: HomeFolder = None,
    as_json: AsJson = False,
) -> None:
    """Rank the kinds of crime recorded around places that look like these photos."""
    from streetnet_platform.inference import ranking

    rankings = ranking.rank(photos, dataset, home, config, locate, gallery, model, trust_code)
    if out:
        from streetnet_platform.reports.answers import rankings_table
        from streetnet_platform.reports.files import write_points

        placed = write_points(rankings_table(rankings, photos), out, "rankings")
        console.print(f"Wrote {out}: {placed:,} of {len(rankings):,} photos have a position.")
    if as_json:
        print_json(rankings)
    else:
        print_rankings(rankings, output)
