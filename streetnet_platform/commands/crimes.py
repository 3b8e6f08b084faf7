"""`streetnet crimes`."""

from dataclasses import asdict
from fnmatch import fnmatch
from functools import partial
from os.path import normpath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from streetnet_platform.commands.options import AsJson, Config, HomeFolder, output, print_json
from streetnet_platform.commands.questions import Settled, asking
from streetnet_platform.common.files import expand, named_files
from streetnet_platform.errors import InputError
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.project import DEFAULT_CONFIG, load_settings, optional_settings

if TYPE_CHECKING:
    from streetnet_platform.crimes.table import CrimeSummary


def crimes(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Police files.", show_default="the city's own"),
    ] = None,
    preset: Annotated[Literal["dc", "nyc"] | None, typer.Option(help="Whose files.")] = None,
    city: Annotated[str | None, typer.Option(help="A city in the settings file.")] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="For files that no settings describe.")
    ] = None,
    settled: Settled = None,
    config: Config = DEFAULT_CONFIG,
    home: HomeFolder = None,
    as_json: AsJson = False,
) -> None:
    """Read crime files and say what they hold. Writes nothing."""
    from streetnet_platform.crimes.table import read_crimes
    from streetnet_platform.survey.city import survey_crimes

    if sum(map(bool, (preset, city, timezone or settled))) > 1:
        raise InputError(
            "Describe the files with just one of --preset, --city and --timezone or --set."
        )
    paths, choices = named_files(files or ()), list[str]()
    settings = None if timezone or settled else _settings_for(paths, preset, city, config)
    if not (paths := paths or expand(settings.crimes.files if settings else ())):
        raise InputError("Name the crime files to read.")
    if settings:
        with read_crimes(paths, settings) as table:
            summary = table.summary
    else:
        survey, _ = asking(partial(survey_crimes, paths, timezone), settled)
        summary, choices, settings = survey.records, survey.choices, survey.city
    if as_json:
        used = {"columns": settings.crimes.columns.model_dump(exclude_none=True)}
        print_json(asdict(summary) | used | {"timezone": settings.timezone})
    else:
        _print_summary(summary, choices)


def _settings_for(
    paths: list[Path], preset: str | None, name: str | None, config: Path
) -> CitySettings | None:
    """The city that was asked for, else the one whose settings are for these files, if any is."""
    if preset:
        return CitySettings.model_validate({"preset": preset})
    if name:
        if name not in (cities := load_settings(config).cities):
            raise InputError(
                f"{config} has no city {name!r}. It has: {', '.join(cities) or 'none'}."
            )
        return cities[name]
    settings = optional_settings(config)
    own = [city for city in (settings.cities.values() if settings else ()) if _reads(city, paths)]
    if len(own) > 1:
        raise InputError(f"{config} has several cities. Choose one with --city.")
    return own[0] if own else None


def _reads(city: CitySettings, paths: list[Path]) -> bool:
    if not (paths and city.crimes.files):
        columns = city.crimes.columns.model_dump(exclude_none=True)
        return bool(city.crimes.files or (columns and not city.crimes.portal))
    return all(
        any(fnmatch(str(p.resolve()), normpath(each)) for each in city.crimes.files) for p in paths
    )


def totals(summary: CrimeSummary) -> str:
    period = f", from {summary.first[:10]} to {str(summary.last)[:10]}" if summary.first else ""
    kept = f"{summary.kept:,} of {summary.rows:,} rows"
    return f"Kept {kept}, of {len(summary.by_type):,} types{period}."


def _print_summary(summary: CrimeSummary, choices: list[str]) -> None:
    output.print(f"{summary.rows:,} rows")
    groups = ("kept", summary.by_type), ("out of scope", summary.out_of_scope)
    for title, counts in (*groups, ("rejected", summary.rejected)):
        output.print(f"{sum(counts.values()):,} {title}", style="bold")
        for name, count in counts.items():
            output.print(f"{count:>11,}  {name}")
    if summary.first:
        output.print(f"The kept records run from {summary.first} to {summary.last}.")
    unused = [f"Not used: {', '.join(summary.unused_columns)}."] * bool(summary.unused_columns)
    for line in (*choices, *unused, *summary.notes):
        output.print(line)
