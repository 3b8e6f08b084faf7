"""A step makes one asset's files. This module knows when they are stale, and replaces them safely.

Each asset has a folder with a stamp. The stamp holds a hash of the methods' versions, settings,
inputs and source files that made it (its recipe) and a hash of what came out (its data version).
A step that remakes the same bytes therefore leaves everything after it current.
"""

import math
import os
import shutil
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from streetnet_platform.common.compute import Compute
from streetnet_platform.common.files import (
    create_directory,
    digest,
    read_json_object,
    sync_path,
    write_json,
)
from streetnet_platform.common.locks import locked
from streetnet_platform.common.plugins import Plugin
from streetnet_platform.errors import InputError, NotRunError, NoWeightsError
from streetnet_platform.pipeline.digest_cache import DigestCache, Digests
from streetnet_platform.pipeline.home import FORMAT_VERSION, Home
from streetnet_platform.pipeline.provenance import Provenance, with_provenance
from streetnet_platform.pipeline.versions import VERSIONS
from streetnet_platform.pipeline.warehouse import Warehouse
from streetnet_platform.settings.project import Settings
from streetnet_platform.tracking.tracker import Tracker

STAMP = ".stamp.json"
STAGING = ".staging"
UNFINISHED = ".unfinished"
DIGESTS = ".digests"

# Checks that never block: name -> its description, and what it finds wrong in the metadata.
Warnings = Mapping[str, tuple[str, Callable[[Mapping[str, Any]], str | None]]]


class Stage(IntEnum):
    """Steps run in this order, so that bad input shows before any long training."""

    CRIMES = 0
    VIEWPOINTS = 1
    SEARCH = 2
    IMAGES = 3
    LABELS = 4
    FEATURES = 5
    MODELS = 6
    STUDIES = 7
    RESULTS = 8


@dataclass(frozen=True)
class Services:
    home: Home
    warehouse: Warehouse
    tracker: Tracker
    compute: Compute

    @classmethod
    def at(cls, home: Home, settings: Settings) -> Services:
        return cls(home, Warehouse(home.warehouse), home.tracker(settings), settings.compute)


@dataclass(frozen=True)
class Outcome:
    summary: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    # Name -> Markdown, for the Dagster UI.
    previews: Mapping[str, str] = field(default_factory=dict)
    # Check -> what is wrong, or None. A problem keeps the old files in place and stops the run.
    # A check that had nothing to inspect is left out.
    problems: Mapping[str, str | None] = field(default_factory=dict)
    # Files written straight into the asset's folder, by this build or an earlier one, that stay.
    kept_files: Sequence[str] = ()
    # Files that it came to read, such as cached weights. One that changes makes it stale.
    found_sources: Sequence[Path] = ()
    # Called once the checks have passed.
    publish: Callable[[], None] = lambda: None
    # Try again on the next run, as when a download failed.
    provisional: bool = False
    # Any of `record_period` and `sources`, for the runs and the report that come to rest on it.
    provenance: Mapping[str, str] = field(default_factory=dict)
    # What this build did, such as how many pictures it fetched. An unchanged asset shows zeros.
    work: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    key: str
    description: str
    stage: Stage
    build: Callable[[Build], Outcome]
    inputs: Sequence[str] = ()
    # Those of the inputs that it can do without, if they were never made.
    optional: Collection[str] = ()
    # Those in which it only looks up rows that another input names. Their growth changes nothing.
    looked_up: Collection[str] = ()
    settings: Any = None
    seed: int | None = None
    # The methods that do the work: keys in `VERSIONS`, and plug-ins.
    methods: Sequence[str] = ()
    # Files from outside the home, and the folder within which their paths matter too.
    sources: Callable[[], Sequence[Path]] = tuple
    source_folder: Path | None = None
    # A pattern for more source files, within the home.
    inbox: str | None = None
    # Whether it is what models learn from. Runs that rest on it then name its version.
    is_data: bool = False
    # A pattern for earlier results that it builds on, and that a forced build does without.
    reuses: str | None = None
    checks: Mapping[str, str] = field(default_factory=dict)
    warnings: Warnings = field(default_factory=dict)
    # It reads a source that may change at any time, so it is never current.
    live: bool = False
    # Whether what it wrote outside its folder is still there, given its metadata.
    intact: Callable[[Services, Mapping[str, Any]], bool] = lambda services, metadata: True

    @cached_property
    def code_version(self) -> str:
        versions = [(m, m.version if isinstance(m, Plugin) else VERSIONS[m]) for m in self.methods]
        return digest(versions, self.settings)


class Build:
    """One attempt at a step. It writes new files to `out`; its earlier ones are in `folder`.

    A step that raises `NotRunError` has nothing to work on. It is recorded so, and the run goes on.
    """

    def __init__(self, step: Step, services: Services) -> None:
        self.step, self.services = step, services
        self.folder = services.home.asset(step.key)
        self.out = self.folder / STAGING

    def input(self, key: str) -> Path:
        """The folder of an input. If that was not run, neither is this step."""
        if reason := self._not_run(key):
            raise NotRunError(reason)
        return self.services.home.asset(key)

    def table(self, key: str, **options: Any) -> Any:
        """The main table of an input, as a DataFrame."""
        self.input(key)
        return self.services.home.table(key, **options)

    def optional_input(self, key: str) -> Path | None:
        made = not self._not_run(key) and self._input_stamps[key].get("format") == FORMAT_VERSION
        return self.services.home.asset(key) if made else None

    def input_metadata(self, key: str) -> Mapping[str, Any]:
        return dict(self._input_stamps[key].get("metadata", {}))

    def input_code(self, key: str) -> str | None:
        """The version of the methods and settings that made an input, whatever its data."""
        return self._input_stamps[key].get("code")

    def _not_run(self, key: str) -> str | None:
        assert key in self.step.inputs, f"{self.step.key} does not declare {key}"
        reason: str | None = self.input_metadata(key).get("not_run")
        return reason

    @property
    def unfinished(self) -> Path:
        """For checkpoints: it outlives a kill, until the step succeeds or its recipe changes."""
        return self.folder / UNFINISHED / self.recipe

    @cached_property
    def tracker(self) -> Tracker:
        """One whose runs go on where an interrupted attempt left them."""
        return replace(
            with_provenance(self.services.tracker, self.provenance()), open_runs=self.unfinished
        )

    def provenance(self, **own: str) -> Provenance:
        earlier = (stamp.get("provenance", {}) for stamp in self._input_stamps.values())
        own |= {} if self.step.seed is None else {"seed": str(self.step.seed)}
        return dict(ChainMap({self.step.key: own} if own else {}, *earlier))

    @property
    def stamp(self) -> dict[str, Any]:
        return read_stamp(self.folder)

    @property
    def made_at_s(self) -> float:
        return (self.folder / STAMP).stat().st_mtime if self.stamp else math.inf

    @cached_property
    def _input_stamps(self) -> dict[str, dict[str, Any]]:
        return {key: read_stamp(self.services.home.asset(key)) for key in self.step.inputs}

    @property
    def input_versions(self) -> dict[str, str | None]:
        return {
            key: self.input_code(key) if key in self.step.looked_up else stamp.get("version")
            for key, stamp in self._input_stamps.items()
        }

    def require_inputs(self) -> None:
        needed = {
            k: stamp for k, stamp in self._input_stamps.items() if k not in self.step.optional
        }
        if missing := [key for key, stamp in needed.items() if "version" not in stamp]:
            raise InputError(f"{self.step.key} needs {', '.join(missing)}: materialise that first.")
        earlier = (key for key, stamp in needed.items() if stamp.get("format") != FORMAT_VERSION)
        # Downloads are the same in every format.
        if old := [key for key in earlier if "/downloads/" not in key]:
            raise InputError(f"An earlier release made {', '.join(old)}: materialise that first.")

    @cached_property
    def sources(self) -> Digests:
        return self._source_digests("sources", [*self.step.sources(), *self.received])

    @cached_property
    def received(self) -> list[Path]:
        home = self.services.home.trial_of or self.services.home
        return sorted(home.root.glob(self.step.inbox)) if self.step.inbox else []

    def _source_digests(self, kind: str, paths: Iterable[Path]) -> Digests:
        """Remembered apart from the stamp, so that a touched file is hashed once and no more."""
        memo = self.services.home.cache / DIGESTS / f"{digest(self.step.key, kind)}.json"
        return DigestCache(memo).hash_files({str(path): path for path in paths})

    @property
    def _output_digest_cache(self) -> DigestCache:
        """A dry run's home shares `Home.cache` but has its own outputs, so it has its own cache."""
        cache_directory = Home(self.services.home.root).cache / DIGESTS
        return DigestCache(cache_directory / f"{digest(self.step.key, 'outputs')}.json")

    @property
    def source_versions(self) -> list[tuple[str, str]]:
        within = f"{self.step.source_folder}{os.sep}"
        return [
            (name.removeprefix(within) if name.startswith(within) else Path(name).name, entry[-1])
            for name, entry in self.sources.items()
        ]

    @cached_property
    def recipe(self) -> str:
        return digest(self.step.code_version, self.input_versions, self.source_versions)

    def sources_changed(self) -> bool:
        """Whether it has been built, from source files with other contents."""
        read = sorted(entry[-1] for entry in self.stamp.get("sources", {}).values())
        return bool(self.stamp) and read != sorted(entry[-1] for entry in self.sources.values())

    def is_current(self) -> bool:
        stamp = self.stamp
        metadata = stamp.get("metadata", {})
        return (
            stamp.get("recipe") == self.recipe
            and not (self.out / STAMP).exists()
            and not self._damaged_files()
            and not self._found_sources_changed()
            and ("not_run" in metadata or self.step.intact(self.services, metadata))
        )

    def _found_sources_changed(self) -> bool:
        read = self.stamp.get("found_sources", {})
        now = self._source_digests("found", filter(Path.exists, map(Path, read)))
        return any(entry[-1] != read[name][-1] for name, entry in now.items())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """No other run replaces this asset or its inputs meanwhile, or reads this asset."""
        key = self.step.key
        with locked(self.services.home.root, f"making {key}", [key], self.step.inputs):
            try:
                self._finish_commit()
                yield
            finally:
                if not (self.out / STAMP).exists():
                    shutil.rmtree(self.out, ignore_errors=True)

    def lock_for_reading(self) -> AbstractContextManager[None]:
        """Lock this asset and its inputs against writers, without finishing a pending commit."""
        keys = [self.step.key, *self.step.inputs]
        return locked(self.services.home.root, f"checking {self.step.key}", [], keys)

    def run(self, forced: bool = False) -> Outcome:
        """Build, and put the result in place unless a check found a problem."""
        recipe = self.recipe  # before any source is read, in case one changes meanwhile
        shutil.rmtree(self.out, ignore_errors=True)
        create_directory(self.out)
        dropped = self.folder.glob(self.step.reuses) if forced and self.step.reuses else ()
        for name in [*self._damaged_files(), *(path.name for path in dropped)]:
            (self.folder / name).unlink(missing_ok=True)
        for earlier in self.unfinished.parent.glob("*"):
            if earlier != self.unfinished:
                shutil.rmtree(earlier)
        try:
            outcome = self.step.build(self)
        except NotRunError as reason:
            again = isinstance(reason, NoWeightsError)
            outcome = Outcome(f"not run, as {reason}", {"not_run": str(reason)}, provisional=again)
        if any(outcome.problems.values()):
            return outcome
        outcome.publish()
        output_paths = {name: self.folder / name for name in outcome.kept_files}
        output_paths |= {path.name: path for path in self.out.iterdir()}
        files = self._output_digest_cache.hash_files(output_paths)
        version = digest({name: entry[-1] for name, entry in files.items()} or outcome.summary)
        facts = {**outcome.provenance, **({"version": version} if self.step.is_data else {})}
        stamp = {
            "recipe": None if outcome.provisional or self.step.live else recipe,
            "version": version,
            "code": None
            if outcome.provisional or "not_run" in outcome.metadata
            else self.step.code_version,
            "format": FORMAT_VERSION,
            "files": files,
            "sources": self.sources,
            "found_sources": self._source_digests("found", outcome.found_sources),
            "provenance": self.provenance(**facts),
            "checks": list(outcome.problems),
            "summary": outcome.summary,
            "metadata": outcome.metadata,
            "previews": outcome.previews,
            "work": outcome.work,
        }
        # The stamp is the commit point, so every file that it lists must be on disk before it.
        for path in output_paths.values():
            sync_path(path)
        for directory in {path.parent for path in output_paths.values()}:
            sync_path(directory)
        write_json(self.out / STAMP, stamp)
        self._finish_commit()
        self._output_digest_cache.record_renames(self.folder, files)
        return outcome

    def ensure(self) -> Outcome | None:
        """Outside Dagster: make it unless it is current. A problem that a check finds is raised."""
        with self.locked():
            self.require_inputs()
            outcome = None if self.is_current() else self.run()
        if outcome and (problem := next(filter(None, outcome.problems.values()), None)):
            raise InputError(problem)
        return outcome

    def _finish_commit(self) -> None:
        """The staged stamp is the commit point. Moving the files in is idempotent."""
        if not (stamp := read_stamp(self.out)):
            return
        for path in list(self.out.iterdir()):
            if path.name != STAMP:
                path.replace(self.folder / path.name)
        for path in list(self.folder.iterdir()):
            if path.is_file() and path.name not in stamp["files"] and path.name != STAMP:
                path.unlink()
        shutil.rmtree(self.folder / UNFINISHED, ignore_errors=True)
        sync_path(self.folder)  # the renames above must reach the disk before the stamp's
        (self.out / STAMP).replace(self.folder / STAMP)
        sync_path(self.folder)

    def _damaged_files(self) -> list[str]:
        made = self.stamp.get("files", {})
        paths = {name: path for name in made if (path := self.folder / name).exists()}
        found = self._output_digest_cache.hash_files(paths)
        return [name for name in made if name not in found or found[name][-1] != made[name][-1]]


def stale_steps(
    steps: Iterable[Step], services: Services, forced: Collection[str] = ()
) -> list[Step]:
    """The steps that are out of date, and those after them, with live steps taken as they stand.

    Inputs must come before their users.
    """
    stale: dict[str, Step] = {}
    for step in steps:
        if step.live:
            continue
        follows = any(key in stale for key in step.inputs)
        if follows or step.key in forced or not Build(step, services).is_current():
            stale[step.key] = step
    return list(stale.values())


def known_stale_steps(steps: Iterable[Step], services: Services) -> list[Step]:
    """None where the source files are out of reach, so that a home can be read without them."""
    try:
        return stale_steps(steps, services)
    except InputError:
        return []


def upstream_of(keys: Iterable[str], steps: Sequence[Step]) -> list[Step]:
    """The steps with these keys, and all that they need."""
    needed = set(keys)
    for step in reversed(steps):
        needed.update(step.inputs if step.key in needed else ())
    return [step for step in steps if step.key in needed]


def read_stamp(folder: Path) -> dict[str, Any]:
    """Empty where the asset was never made, or its stamp is damaged."""
    return read_json_object(folder / STAMP)


def warnings_of(build: Build) -> dict[str, str | None]:
    """A step that was not run has nothing to warn of, and nothing that passed."""
    metadata = build.stamp["metadata"]
    checks = {} if "not_run" in metadata else build.step.warnings
    return {name: find(metadata) for name, (_, find) in checks.items()}
