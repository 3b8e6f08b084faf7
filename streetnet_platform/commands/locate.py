"""`streetnet locate`."""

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
from streetnet_platform.settings.project import DEFAULT_CONFIG


def locate(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[PHOTO_VIDEO_OR_FOLDER]...")
    ] = None,
    tags: Annotated[str | None, typer.Option(help="Words about the place.")] = None,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A video of the same place as the photos.")
    ] = None,
    gallery: Annotated[
        str | None, typer.Option(help="Where to look.", show_default="the first in the settings")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Which locator.", show_default="the best in validation")
    ] = None,
    near: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LAT LON", help="A rough position.")
    ] = None,
    out: OutFile = None,
    config: Config = DEFAULT_CONFIG,
    home: HomeFolder = None,
    as_json: AsJson = False,
) -> None:
    """Estimate where photos or videos were taken, from their pixels and any tags."""
    from streetnet_platform.inference import locating
    from streetnet_platform.reports.locating import print_locations

    answers = locating.locate(files or (), gallery, model, near, home, config, tags, video)
    if out:
        from streetnet_platform.reports.answers import locations_table
        from streetnet_platform.reports.files import write_points

        console.print(
            f"Wrote {out}: {write_points(locations_table(answers), out, 'locations'):,} rows."
        )
    if as_json:
        print_json(answers)
    else:
        print_locations(answers, output)
