"""`streetnet export`."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from streetnet_platform.assets import all_steps, retraining_keys
from streetnet_platform.commands.options import AsJson, Config, HomeFolder, output, print_json
from streetnet_platform.commands.run import find_cities_without_images
from streetnet_platform.common.files import atomic_write, file_digest, read_json, write_json
from streetnet_platform.common.locks import folder_lock
from streetnet_platform.common.progress import console
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.home import FORMAT_VERSION
from streetnet_platform.pipeline.provenance import PAPERS
from streetnet_platform.pipeline.steps import (
    Build,
    Services,
    Stage,
    Step,
    known_stale_steps,
)
from streetnet_platform.pipeline.workspace import Workspace
from streetnet_platform.settings.project import (
    DEFAULT_CONFIG,
    UNMATCHED_TYPE_WARNING,
    ReportSettings,
    load_settings,
)

MANIFEST = "provenance.json"


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write.")],
    include_sensitive: Annotated[
        bool,
        typer.Option("--include-sensitive", help="Give sensitive types by street and place too."),
    ] = False,
    config: Config = DEFAULT_CONFIG,
    home: HomeFolder = None,
    as_json: AsJson = False,
) -> None:
    """Write the tables, figures, map layers and champions, for a paper, a GIS or a colleague."""
    from streetnet_platform.reports.export import write_export
    from streetnet_platform.reports.redaction import find_unmatched_sensitive_types
    from streetnet_platform.reports.report import current_provenance

    settings, space = load_settings(config), Workspace.at(home, config)
    if not settings.has_results:
        raise InputError(
            f"{config} names no imagery, forecast or gallery, so there are no results."
        )
    cities_without_images = find_cities_without_images(settings, space.home)
    settings = settings.remove_imagery(cities_without_images)
    steps, services = all_steps(settings), Services.at(space.home, settings)
    report = Build(steps[-1], services)
    if report.stamp.get("format") != FORMAT_VERSION:
        raise InputError(
            f"{space.home.root} has no results of this release: `streetnet run` first."
        )
    folder.mkdir(parents=True, exist_ok=True)
    with folder_lock(space.home.root, "exporting"), tempfile.TemporaryDirectory() as temporary:
        outdated = _outdated_studies(steps, services, retraining_keys(settings))
        report.require_inputs()
        keys = [key for key in report.step.inputs if report.optional_input(key)]
        if include_sensitive:
            settings = settings.model_copy(update={"report": ReportSettings(sensitive_types=[])})
        for name in find_unmatched_sensitive_types(space.home, settings, keys):
            console.print(f"Warning: {UNMATCHED_TYPE_WARNING.format(name)}", style="yellow")
        withheld_types = write_export(space, settings, keys, outdated, staged := Path(temporary))
        files = sorted(p.relative_to(staged).as_posix() for p in staged.rglob("*") if p.is_file())
        code_files = [name for name in files if name.endswith(".py")]
        manifest = current_provenance(space.home, keys) | {
            "papers": PAPERS,
            "files": files,
            "code_files": code_files,
            "withheld_types": withheld_types,
        }
        _move_in(staged, folder, manifest)
    for name in cities_without_images:
        console.print(
            f"{name} has no images yet, so only its forecast is exported.", style="yellow"
        )
    if as_json:
        print_json(manifest)
        return
    output.print(f"Wrote {len(files):,} files to {folder}. {MANIFEST} lists them.")
    if code_files:
        output.print(f"Code files among them: {', '.join(code_files)}")
    for name, crime_types in withheld_types.items():
        output.print(f"Withheld by street and by place in {name}: {', '.join(crime_types)}")


def _outdated_studies(steps: Sequence[Step], services: Services, retrained: set[str]) -> list[str]:
    """Also warns of any other result that no longer matches the data and the settings."""
    for step in (step for step in steps if step.stage == Stage.MODELS and step.key in retrained):
        if not Build(step, services).stamp:
            raise InputError(f"{step.key} has not been made yet. `streetnet run` makes it.")
    stale = known_stale_steps(steps, services)
    studies = [step.key for step in stale if step.stage == Stage.STUDIES]
    if studies:
        console.print(f"Left out, as out of date: {', '.join(studies)}", style="yellow")
    if old := [s.key for s in stale if s.stage == Stage.MODELS and s.key in retrained]:
        note = f"Warning: `streetnet run` would make these again: {', '.join(old)}"
        console.print(note, style="yellow")
    return studies


def _move_in(staged: Path, folder: Path, manifest: dict[str, Any]) -> None:
    """Replace an earlier export's files, unless they were edited since, and touch no others."""
    earlier: dict[str, str] = {}
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):  # none, or someone else's
        earlier = dict(read_json(folder / MANIFEST)["hashes"])
    inside = [
        name for name in earlier if (folder / name).resolve().is_relative_to(folder.resolve())
    ]
    held = [name for name in inside if (folder / name).is_file()]
    ours = {folder / name for name in held if file_digest(folder / name) == earlier[name]}
    for name in [*manifest["files"], *[MANIFEST] * (not earlier)]:
        if (folder / name).exists() and folder / name not in ours:
            raise InputError(
                f"{folder / name} is not from an export, or has been edited since. "
                "Move it away, or export to another folder."
            )
    hashes = {name: file_digest(staged / name) for name in manifest["files"]}
    for path in ours:
        path.unlink()
    write_json(folder / MANIFEST, manifest | {"hashes": hashes})
    for name in hashes:
        with atomic_write(folder / name) as temporary:
            shutil.copyfile(staged / name, temporary)
