"""`streetnet run`."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Annotated, Literal

import typer

from streetnet_platform.assets import all_steps
from streetnet_platform.commands.options import AsJson, Config, HomeFolder, output
from streetnet_platform.commands.results import results
from streetnet_platform.common.faults import named_faults
from streetnet_platform.common.plugins import plugins_in
from streetnet_platform.common.progress import console
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.ownership import claim_names
from streetnet_platform.pipeline.steps import (
    Build,
    Services,
    Stage,
    Step,
    read_stamp,
    stale_steps,
    warnings_of,
)
from streetnet_platform.settings.project import DEFAULT_CONFIG, Settings, load_settings

Until = Literal["crimes", "viewpoints", "images", "labels", "features"]


class ImageryCredentialsError(InputError):
    """A provider's credentials are missing. Every result that needs no imagery has been made."""


def run(
    assets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ASSET]...", help="What to force: keys, their beginnings, or patterns."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Make the named assets again, or all, though current.")
    ] = False,
    until: Annotated[
        Until | None,
        typer.Option(help="Stop after this stage."),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Say what imagery a run would fetch, and change nothing."),
    ] = False,
    config: Config = DEFAULT_CONFIG,
    home: HomeFolder = None,
    as_json: AsJson = False,
) -> None:
    """Materialise what is stale, and print the leaderboard."""
    settings, place = load_settings(config), Home.at(home)
    if not (settings.cities or settings.galleries):
        raise InputError(f"{config}: names no city or gallery. `streetnet init` writes an example.")
    if (assets and not force) or (force and dry_run):
        raise InputError("Assets are named only for --force, which does not go with --dry-run.")
    last = Stage[until.upper()] if until else max(Stage)
    if dry_run:
        from streetnet_platform.commands.dry_run import print_dry_run

        print_dry_run(settings, place, as_json)
        return
    credentials_error = None
    try:
        bring_up_to_date(settings, place, last, (assets or ["*"]) if force else ())
    except ImageryCredentialsError as error:
        credentials_error = error
    if as_json or not until:
        results(config, home, as_json)
    if not until and settings.has_results:
        (console if as_json else output).print(f"Report: {place.report}")
    if credentials_error:
        raise credentials_error


def find_cities_without_images(settings: Settings, home: Home) -> list[str]:
    """Return the cities in `settings` with a forecast, whose imagery is not yet in `home`."""
    return [
        name
        for name in settings.forecasts
        if settings.cities[name].imagery and not read_stamp(home.asset(f"{name}/shards"))
    ]


def _find_missing_credentials(settings: Settings, home: Home) -> dict[str, InputError]:
    """Return the provider's error for each city that has neither images nor credentials."""
    errors = {}
    for name in find_cities_without_images(settings, home):
        from streetnet_platform.imagery.provider import create_provider

        try:
            create_provider(name, settings.cities[name], home).secrets()
        except InputError as error:
            errors[name] = error
    return errors


def bring_up_to_date(
    settings: Settings, home: Home, last: Stage, force: Sequence[str] = ()
) -> None:
    """Pull the live sources, then materialise what that leaves stale, up to the stage `last`.

    Raises:
        ImageryCredentialsError: In a run of all stages, a city's provider has no credentials.
            Its forecast and the report have been made without its imagery.
    """
    credential_errors = _find_missing_credentials(settings, home) if last == max(Stage) else {}
    settings = settings.remove_imagery(credential_errors)
    steps = [step for step in all_steps(settings) if step.stage <= last]
    services = Services.at(home, settings)
    forced = {step.key for pattern in force for step in _named(steps, pattern)}
    claim_names(home, settings)
    _materialise(settings, home, [step for step in steps if step.live])
    if not (stale := stale_steps(steps, services, forced)):
        console.print("Everything is up to date.")
    elif last >= Stage.MODELS:
        _print_plugin_files(settings)
    _materialise(settings, home, stale, forced & {step.key for step in stale})
    if stale and not settings.tracking.url:
        services.tracker.champion_uris()  # cached now, so that `rank` starts quickly
    for step in steps:
        for warning in filter(None, warnings_of(Build(step, services)).values()):
            console.print(f"Warning: {warning}", style="yellow")
    if credential_errors:
        raise ImageryCredentialsError(" ".join(dict.fromkeys(map(str, credential_errors.values()))))


def _print_plugin_files(settings: Settings) -> None:
    """Name the source files that are stored with models. A provider's files are never stored."""
    for plugin in plugins_in([settings.ranking, settings.geolocation, settings.galleries]):
        if plugin.sources:
            console.print(
                f"Code files stored in MLflow with the models that use {plugin}: "
                f"{', '.join(sorted(plugin.sources))}"
            )


def _named(steps: Sequence[Step], pattern: str) -> list[Step]:
    pattern = pattern.strip("/")
    if found := [
        s for s in steps if fnmatchcase(s.key, pattern) or fnmatchcase(s.key, f"{pattern}/*")
    ]:
        return found
    keys = [step.key for step in steps]
    close = [key for key in keys if key.endswith(f"/{pattern}")] or get_close_matches(
        pattern, keys, 3, 0
    )
    raise InputError(f"This run has no asset {pattern}. Did you mean {' or '.join(close)}?")


def _materialise(
    settings: Settings, home: Home, steps: Sequence[Step], forced: Collection[str] = ()
) -> None:
    if steps:  # importing Dagster is most of the cost of a run with nothing to do
        from streetnet_platform.assets.definitions import materialise

        with named_faults(home.root):
            _try_plugins(settings)
            materialise(settings, home, steps, forced)


def _try_plugins(settings: Settings) -> None:
    """So that a slip in one shows now, and not after the features and the other models."""
    for plugin in plugins_in(settings):
        plugin.load()
    for model in plugins_in(settings.ranking.models):
        from streetnet_platform.ranking.factory import create_ranker

        create_ranker(model, settings.ranking.options(model))
