"""The options that commands share, and their standard output."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from streetnet_platform.common.progress import Terminal
from streetnet_platform.errors import InputError
from streetnet_platform.imagery.listing import LISTING

OUT_SUFFIXES = (".csv", ".geojson", ".gpkg")
output = Terminal()


def _writable_kind(path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in OUT_SUFFIXES:
        raise InputError(f"{path}: --out takes a file that ends in {', '.join(OUT_SUFFIXES)}.")
    if path and path.name.lower() == LISTING:
        raise InputError(f"{path}: that name is kept for a folder's own list of photos.")
    return path


Config = Annotated[
    Path, typer.Option(envvar="STREETNET_CONFIG", metavar="FILE", help="The settings file.")
]
HomeFolder = Annotated[
    Path | None,
    typer.Option(
        "--home",
        envvar="STREETNET_HOME",
        metavar="DIR",
        help="The folder that everything is written to.",
        show_default="streetnet-home",
    ),
]
OutFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Also write a .csv, .geojson or .gpkg.", callback=_writable_kind
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))
