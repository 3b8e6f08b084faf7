"""`streetnet clean`: finds what no result needs any more.

Whatever took a download to make stays, unless that is asked for too.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streetnet_platform.assets import all_steps
from streetnet_platform.commands.options import AsJson, Config, HomeFolder, output, print_json
from streetnet_platform.common.files import remove
from streetnet_platform.common.locks import folder_lock
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import STAGING, STAMP, UNFINISHED, Step, read_stamp
from streetnet_platform.pipeline.workspace import Workspace
from streetnet_platform.settings.project import DEFAULT_CONFIG
from streetnet_platform.sources.portals.shelf import SHELF
from streetnet_platform.tracking.tracker import Tracker, model_id

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

OLD_MODELS = "models that were replaced and are not registered"
UNUSED_FEATURES = "features that the settings no longer use"
LEFTOVERS = "leftovers of interrupted runs"
OLD_HISTORY = "Dagster's history"
UNUSED_DOWNLOADS = "downloads that the last run did not use"


@dataclass(frozen=True)
class Waste:
    kind: str
    path: Path


def clean(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    downloads: Annotated[
        bool,
        typer.Option("--downloads", help="Also delete downloads that the last run left unused."),
    ] = False,
    keep_versions: Annotated[
        int | None,
        typer.Option(min=1, help="Also delete all but this many of each model's newest versions."),
    ] = None,
    keep_days: Annotated[
        int | None, typer.Option(min=0, help="Also delete Dagster's runs from before these days.")
    ] = None,
    config: Config = DEFAULT_CONFIG,
    home: HomeFolder = None,
    as_json: AsJson = False,
) -> None:
    """Free the space of superseded outputs. Registered models stay, and so do downloads."""
    space, sizes = Workspace.at(home, config), Counter[str]()
    if space.home.marker.exists():
        with folder_lock(space.home.root, "cleaning"):
            steps = all_steps(space.settings) if space.settings else []
            versions = _old_versions(space, keep_versions) if keep_versions else []
            found = find_waste(space.home, space.tracker, steps, versions)
            found += unused_downloads(space.home, steps) if downloads else []
            found += [] if keep_days is None else _old_history(space.home, keep_days, dry_run)
            sizes = _freed_bytes(found)
            for version in [] if dry_run else versions:
                space.tracker.client.delete_model_version(version.name, version.version)
            remove_waste(space.tracker, [] if dry_run else found)
    if as_json:
        print_json({"bytes": sum(sizes.values()), "by_kind": sizes, "removed": not dry_run})
        return
    for kind, size_bytes in sizes.items():
        output.print(f"{size_bytes / 1e6:10,.1f} MB  {kind}")
    output.print(f"{'Would free' if dry_run else 'Freed'} {sum(sizes.values()) / 1e6:,.1f} MB.")


def _freed_bytes(found: Sequence[Waste]) -> Counter[str]:
    """A file that models share is freed with its last link."""
    sizes, links = Counter[str](), Counter[int]()
    for waste in found:
        files = waste.path.rglob("*") if waste.path.is_dir() else [waste.path]
        for status in (path.stat() for path in files if path.is_file()):
            links[status.st_ino] += 1
            sizes[waste.kind] += status.st_size * (links[status.st_ino] == status.st_nlink)
    return sizes


def _all_versions(tracker: Tracker) -> list[ModelVersion]:
    versions = list(page := tracker.client.search_model_versions())
    while page.token:
        versions += (page := tracker.client.search_model_versions(page_token=page.token))
    return versions


def _old_versions(space: Workspace, kept: int) -> list[ModelVersion]:
    """Of the versions that this home has registered. A version with an alias is never old."""
    stamps = (read_stamp(path.parent) for path in space.home.asset("").rglob(STAMP))
    names = {stamp.get("metadata", {}).get("registered_as") for stamp in stamps}
    versions, old = sorted(_all_versions(space.tracker), key=lambda v: -int(v.version)), []
    owner_tags = space.tracker.get_owner_tags().items()
    versions = [version for version in versions if owner_tags <= version.tags.items()]
    for name in names & {version.name for version in versions}:
        aliased = set(map(str, space.tracker.client.get_registered_model(name).aliases.values()))
        own = [version for version in versions if version.name == name]
        old += [version for version in own[kept:] if str(version.version) not in aliased]
    return old


def _old_history(home: Home, days: int, dry_run: bool) -> list[Waste]:
    """Dagster empties the file of a run that it forgets, and leaves it there."""
    from streetnet_platform.assets.history import forget_runs, old_runs

    run_ids = old_runs(home, days)
    forget_runs(home, [] if dry_run else run_ids)
    found = (
        home.dagster.glob(f"{at}{run}*") for run in run_ids for at in ("history/runs/", "storage/")
    )
    return [Waste(OLD_HISTORY, path) for paths in found for path in paths]


def find_waste(
    home: Home, tracker: Tracker, steps: Sequence[Step], dropped: Sequence[ModelVersion] = ()
) -> list[Waste]:
    assets = home.asset("")
    features = list(_unused_features(assets, steps))
    leftovers = {
        path
        for path in home.root.rglob(".*")
        if _is_leftover(path.relative_to(home.root), path)
        and not any(folder in path.parents for folder in features)
    }
    return [
        *(Waste(OLD_MODELS, path) for path in _old_models(tracker, assets, dropped)),
        *(Waste(UNUSED_FEATURES, path) for path in features),
        *(Waste(LEFTOVERS, p) for p in leftovers if leftovers.isdisjoint(p.parents)),
    ]


def unused_downloads(home: Home, steps: Sequence[Step]) -> list[Waste]:
    """Those of these steps alone, since several settings files may share a home."""
    from streetnet_platform.imagery.shards import SPARE

    folders = (home.asset(step.key) / kept for step in steps for kept in (SPARE, SHELF))
    return [Waste(UNUSED_DOWNLOADS, folder) for folder in folders if folder.is_dir()]


def remove_waste(tracker: Tracker, found: Sequence[Waste]) -> None:
    """A model's run stays in MLflow, with its settings and scores."""
    for waste in found:
        if waste.kind == OLD_MODELS and not tracker.url:
            from mlflow.exceptions import MlflowException

            with suppress(MlflowException):  # it was deleted there already
                tracker.client.delete_logged_model(waste.path.name)
        remove(waste.path)


def _old_models(tracker: Tracker, assets: Path, dropped: Sequence[ModelVersion]) -> list[Path]:
    held = list(tracker.copies.glob("m-*")) if tracker.url else tracker.store.model_folders()
    if not held:
        return []
    stamps = (read_stamp(path.parent) for path in assets.rglob(STAMP))
    current = {model_id(stamp.get("metadata", {}).get("model_uri") or "") for stamp in stamps}
    # A version that a user registered may name its model by id, by path or by run.
    gone = {(version.name, version.version) for version in dropped}
    versions = [each for each in _all_versions(tracker) if (each.name, each.version) not in gone]
    named = " ".join(f"{version.source} {version.model_id}" for version in versions)
    runs = {version.run_id for version in versions}
    return [
        folder
        for folder in held
        if folder.name not in current
        and folder.name not in named
        and (tracker.url or _run_of(folder) not in runs)
    ]


def _run_of(folder: Path) -> str:
    from mlflow.models import Model

    described = folder / "artifacts" / "MLmodel"
    return str(Model.load(described).run_id) if described.exists() else "none"


def _unused_features(assets: Path, steps: Sequence[Step]) -> Iterator[Path]:
    wanted = {assets / step.key for step in steps}
    for shards in sorted(folder for folder in wanted if folder.name == "shards"):
        yield from (path for path in shards.parent.glob("features/*") if path not in wanted)


def _is_leftover(relative: Path, path: Path) -> bool:
    """A staging folder with a stamp is a finished build, which the next run moves in."""
    if relative.parts[0] not in ("assets", "mlflow"):
        return False
    if path.name == STAGING:
        return not (path / STAMP).exists()
    return path.name == UNFINISHED or bool(re.match(r"\.\d+\.", path.name))
