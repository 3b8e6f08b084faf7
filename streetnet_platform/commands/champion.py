"""`streetnet champion`."""

from typing import Annotated

import typer

from streetnet_platform.commands.options import AsJson, Config, HomeFolder, output, print_json
from streetnet_platform.common.locks import folder_lock
from streetnet_platform.errors import InputError
from streetnet_platform.experiments.promotion.standing import Standing
from streetnet_platform.pipeline.workspace import Workspace
from streetnet_platform.settings.project import DEFAULT_CONFIG


def champion(
    name: Annotated[
        str,
        typer.Argument(help="A dataset, DATASET.counts, DATASET.estimates, or GALLERY.locator."),
    ],
    use: Annotated[
        int | None, typer.Option(metavar="VERSION", help="Make this the champion, and pin it.")
    ] = None,
    unpin: Annotated[bool, typer.Option("--unpin", help="Let new models take over again.")] = False,
    config: Config = DEFAULT_CONFIG,
    home: HomeFolder = None,
    as_json: AsJson = False,
) -> None:
    """Show which version answers, roll it back, or lift a roll-back."""
    space = Workspace.at(home, config)
    if name not in (names := space.tracker.champion_uris()):
        raise InputError(f"{name} has no champion. These have one: {', '.join(names) or 'none'}.")
    if (use is not None or unpin) and space.tracker.belongs_to_another_home(name):
        raise InputError(
            f"{name} on {space.tracker.uri} belongs to another home. Change its champion from "
            "that home, or move the alias in MLflow."
        )
    with folder_lock(space.home.root, "changing a champion"):
        standing = Standing.of(space.tracker, name)
        standing = standing if use is None else standing.pin(str(use))
        standing = standing.unpin() if unpin else standing
    if as_json:
        print_json(standing.facts)
    else:
        state = "pinned, so no new model takes over" if standing.pinned else "not pinned"
        name = standing.registered_name
        output.print(f"Version {standing.holder} is the champion of {name}. It is {state}.")
