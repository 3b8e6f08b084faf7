"""The type of the `weights` settings: a path whose cache key survives a move of the project."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from streetnet_platform.common.validation import LocalPath

# Every weights file that this process has read from settings, as an ordered set.
_configured_files: dict[Path, None] = {}


class _ConfiguredPath(Path):
    """An absolute path, with the form that does not depend on the project's location."""

    cache_key: str


def _validate_weights_path(
    value: Any, resolve_path: ValidatorFunctionWrapHandler, info: ValidationInfo
) -> Path:
    if hasattr(value, "cache_key"):  # copied from another table of the same settings
        return value  # type: ignore[no-any-return]
    path = _ConfiguredPath(resolve_path(value))
    project_directory = Path((info.context or {}).get("folder", ".")).resolve()
    is_in_project = path.is_relative_to(project_directory)
    path.cache_key = (
        path.relative_to(project_directory) if is_in_project else Path(value)
    ).as_posix()
    _configured_files[path] = None
    return path


WeightsPath = Annotated[LocalPath, WrapValidator(_validate_weights_path)]


def get_weights_key(path: Path) -> str:
    """Return `path` relative to the settings file, or as written if it is outside the project.

    The file's content is not part of the key. Assets track that by listing the file as a source.
    """
    return str(getattr(path, "cache_key", path))


def dump_weights_keys(table: BaseModel) -> dict[str, str]:
    """Return the cache key of each weights file in the settings `table`, by field name."""
    return {name: get_weights_key(value) for name, value in table if isinstance(value, Path)}


def get_configured_weights_files() -> list[Path]:
    """Return the weights files of the settings that this process has loaded, the newest first."""
    return list(reversed(_configured_files))
