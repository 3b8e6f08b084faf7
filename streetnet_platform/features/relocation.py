"""Finds a stored model's `weights` files after its project has been moved or copied."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from streetnet_platform.common.files import file_digest
from streetnet_platform.settings.weights_file import get_configured_weights_files

# The option that names a weights file -> the field of the model card that holds its hash.
HASH_FIELDS = {"weights": "weights_hash", "clip_weights": "clip_hash"}


def relocate_weights(card: dict[str, Any], model_directory: Path) -> dict[str, Any]:
    """Return the JSON `card` of the model in `model_directory`, with current paths to its weights.

    The file with the card's hash is preferred. Otherwise it is the nearest file with the stored
    name, or the stored path, and using the weights raises an error if the hash differs.
    """
    options = dict(card["options"])
    for option, hash_field in HASH_FIELDS.items():
        if options.get(option):
            directory = model_directory.resolve()
            path = _find_weights(directory / options[option], card.get(hash_field), directory)
            options[option] = str(path)
    return card | {"options": options}


def _find_weights(stored_path: Path, expected_hash: str | None, model_directory: Path) -> Path:
    candidates = list(filter(Path.is_file, _iter_candidates(stored_path, model_directory)))
    if expected_hash:
        # The settings locate the file if it was renamed, or if the home is outside the project.
        for path in [*candidates, *filter(Path.is_file, get_configured_weights_files())]:
            if hash_weights_file(path) == expected_hash:
                return path
    return candidates[0] if candidates else stored_path


def _iter_candidates(stored_path: Path, model_directory: Path) -> Iterator[Path]:
    """Yield `stored_path`, then its suffixes, longest first, under `model_directory`'s parents."""
    yield stored_path
    for start in range(1, len(stored_path.parts)):
        for ancestor in model_directory.parents:
            yield ancestor.joinpath(*stored_path.parts[start:])


def hash_weights_file(path: Path) -> str:
    """Return the hash of the file at `path`. It is computed again only if the file changes."""
    status = path.stat()
    return _hash_file_version(path, status.st_size, status.st_ctime_ns)


@cache
def _hash_file_version(path: Path, size_bytes: int, changed_ns: int) -> str:
    return file_digest(path)
