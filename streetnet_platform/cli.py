"""The `streetnet` command."""

import gc
import sys
from typing import Annotated

import typer

from streetnet_platform.commands import (
    champion,
    clean,
    compare,
    crimes,
    doctor,
    export,
    init,
    locate,
    rank,
    results,
    run,
    ui,
)
from streetnet_platform.common.faults import named_faults
from streetnet_platform.common.progress import console
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.provenance import release

app = typer.Typer(
    help="Rank the kinds of crime recorded around a place from a street photo.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"streetnet-platform {release()}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


for module in (
    init,
    run,
    results,
    compare,
    export,
    crimes,
    rank,
    locate,
    champion,
    doctor,
    clean,
    ui,
):
    app.command()(getattr(module, module.__name__.rpartition(".")[2]))


def main() -> None:
    gc.set_threshold(200_000, 20, 50)  # or collecting takes a fifth of the time of our imports
    try:
        with named_faults():
            app()
    except (InputError, OSError) as error:
        console.print(f"Error: {error}", style="red")
        sys.exit(1)
