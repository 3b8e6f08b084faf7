"""What `rank` and `locate` share: going through many files, and choosing by name."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from streetnet_platform.common.compute import Compute
from streetnet_platform.common.progress import console, progress_bar
from streetnet_platform.errors import InputError, NotRunError
from streetnet_platform.imagery.photos import UnreadablePhotoError
from streetnet_platform.pipeline.workspace import PathLike
from streetnet_platform.settings.project import Settings

Answer = dict[str, Any]
FILES_AT_ONCE = 128
FILES_PER_CLUSTER_TASK = 1024


def answer_each(
    settings: Settings | None,
    paths: Sequence[Path],
    prepare: Callable[[Path], Any],
    answer: Callable[[list[Any]], list[Answer]],
) -> list[Answer]:
    """An answer per readable file. A cluster is used only for more than one task's worth."""
    compute, size = Compute(), FILES_AT_ONCE
    if settings and settings.compute.scheduler and len(paths) > FILES_PER_CLUSTER_TASK:
        compute, size = settings.compute, FILES_PER_CLUSTER_TASK
    tasks = ([p.absolute() for p in paths[at : at + size]] for at in range(0, len(paths), size))
    outcomes: list[Answer | str] = []
    with progress_bar("Reading files", len(paths)) as advance, needing_weights():
        for found in compute.map(partial(_answer_files, prepare, answer), tasks):
            outcomes += found
            advance(len(found))
    pairs = list(zip(paths, outcomes, strict=True))
    unreadable = [f"{path}: {cause}" for path, cause in pairs if isinstance(cause, str)]
    if len(unreadable) > len(paths) / 2:
        raise InputError(f"{unreadable[0]} ({len(unreadable)} of {len(paths)} cannot be read).")
    for problem in unreadable:
        console.print(f"Skipped {problem}.")
    return [{"file": str(path)} | found for path, found in pairs if not isinstance(found, str)]


def _answer_files(
    prepare: Callable[[Path], Any], answer: Callable[[list[Any]], list[Answer]], paths: list[Path]
) -> list[Answer | str]:
    """Per file, its answer or why it cannot be read."""
    opened, problems = [], {}
    for path in paths:
        try:
            opened.append(prepare(path))
        except UnreadablePhotoError as error:
            problems[path] = str(error)
    answers = iter(answer(opened) if opened else [])
    return [problems[path] if path in problems else next(answers) for path in paths]


def as_paths(photos: PathLike | Iterable[PathLike]) -> list[Path]:
    return list(map(Path, [photos] if isinstance(photos, str | os.PathLike) else photos))


def chosen(name: str | None, choices: Collection[str], option: str, if_none: str = "") -> str:
    if not choices:
        raise InputError(f"{if_none} yet. `streetnet run` trains one.")
    if name is None and len(choices) == 1:
        (name,) = choices
    if name is None or name not in choices:
        raise InputError(f"Choose a {option} from: {', '.join(sorted(choices))}.")
    return name


@contextmanager
def needing_weights() -> Iterator[None]:
    try:
        yield
    except NotRunError as reason:
        raise InputError(f"The model cannot run: {reason}.") from None
