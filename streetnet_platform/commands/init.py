"""`streetnet init`."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from streetnet_platform.commands.crimes import totals
from streetnet_platform.commands.options import Config, HomeFolder, output
from streetnet_platform.commands.questions import Settled, asking
from streetnet_platform.common.files import atomic_write, named_files
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.home import TEMPLATES
from streetnet_platform.settings.project import DEFAULT_CONFIG, plain_name


def init(
    more_crimes: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    preset: Annotated[
        Literal["demo", "dc", "nyc"] | None,
        typer.Option(help="A built-in city.", show_default="demo"),
    ] = None,
    crimes: Annotated[
        list[Path] | None, typer.Option(metavar="FILE...", help="Your own city's crime files.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Its time zone, such as Europe/London.")
    ] = None,
    city: Annotated[str, typer.Option(metavar="NAME", help="What to call it.")] = "city",
    photos: Annotated[Path | None, typer.Option(metavar="DIR", help="Its street photos.")] = None,
    roads: Annotated[Path | None, typer.Option(metavar="FILE", help="Its roads.")] = None,
    settled: Settled = None,
    config: Config = DEFAULT_CONFIG,
    home: HomeFolder = None,
) -> None:
    """Write a commented settings file, for a built-in city or for your own files."""
    if config.exists():
        raise InputError(f"{config} already exists. Move it away, or name another with --config.")
    if crimes and preset:
        raise InputError("Give --preset or --crimes, not both.")
    if crimes and not timezone:
        raise InputError("--crimes needs --timezone, such as America/Chicago.")
    if crimes:
        files = named_files([*crimes, *(more_crimes or ())])
        write = partial(_for_own_files, _name(city), files, timezone, photos, roads, config)
        text = asking(write, settled)
    elif more_crimes or timezone or photos or roads or settled:
        raise InputError("Name the city's crime files too, with --crimes.")
    else:
        text = (TEMPLATES / f"{preset or 'demo'}.toml").read_text(encoding="utf-8")
    with atomic_write(config) as temporary:
        temporary.write_text(text, encoding="utf-8")
    elsewhere = "" if config == DEFAULT_CONFIG else f" --config {config}"
    output.print(f"Wrote {config}. Next: streetnet run{elsewhere}")


def _name(city: str) -> str:
    try:
        return plain_name(re.sub(r"\s+", "-", city.strip().lower()))
    except ValueError as error:
        raise InputError(f"--city: {error}.") from None


def _for_own_files(
    name: str,
    files: list[Path],
    timezone: str | None,
    photos: Path | None,
    roads: Path | None,
    config: Path,
    answers: dict[str, str],
) -> str:
    from streetnet_platform.survey.city import survey_crimes, survey_photos, survey_roads
    from streetnet_platform.survey.settings_text import settings_text

    survey, kept = survey_crimes(files, timezone, answers)
    if kept.empty:
        raise InputError(f"{files[0]}: no record is kept. `streetnet crimes` says why.")
    if roads:
        survey_roads(survey, roads)
    if photos:
        survey_photos(survey, photos, kept)
    output.print("\n".join([*survey.choices, totals(survey.records), *survey.records.notes]))
    if not photos:
        output.print("With no photos, a run trains no model. The settings say how to add some.")
    return settings_text(name, survey, config.parent)
